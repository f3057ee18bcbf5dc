//! Parses op tables and rules.

use crate::ast::{Condition, Expr, Node, Pattern, Rule};
use crate::lexer::{Lexeme, Token, lex};
use crate::{AttrDecl, Error, Position, Result, Row};

/// Binary operators, loosest first.
const LEVELS: &[&[&str]] = &[&["||"], &["&&"], &["==", "!=", "<=", ">=", "<", ">"], &["+", "-"], &["*", "/", "%"]];
/// The level of one condition of a rule: `&&` separates conditions, so `||` needs parentheses.
const CONDITION: usize = 2;
const MAX_DEPTH: usize = 64;

/// Parses the text of a `.rules` file; `file` names it in errors.
pub fn parse_rules(file: &str, text: &str) -> Result<Vec<Rule>> {
    parse_all(file, text, Parser::rule)
}

/// Parses the text of an `.ops` file; `file` names it in errors.
pub fn parse_ops(file: &str, text: &str) -> Result<Vec<Row>> {
    parse_all(file, text, Parser::row)
}

/// Parses a user's `.rules` file, which may also declare ops with rows.
pub fn parse_rows_and_rules(file: &str, text: &str) -> Result<(Vec<Row>, Vec<Rule>)> {
    let items = parse_all(file, text, |parser| {
        let after_docs = (0..).map(|ahead| parser.peek(ahead)).find(|token| !matches!(token, Token::Doc(_)));
        let is_row = matches!(after_docs, Some(Token::Word(word)) if word == "op");
        Ok(if is_row { (Some(parser.row()?), None) } else { (None, Some(parser.rule()?)) })
    })?;
    let (rows, rules): (Vec<_>, Vec<_>) = items.into_iter().unzip();
    Ok((rows.into_iter().flatten().collect(), rules.into_iter().flatten().collect()))
}

fn parse_all<T>(file: &str, text: &str, item: fn(&mut Parser) -> Result<T>) -> Result<Vec<T>> {
    let file = Position { file: file.into(), line: 1 };
    let mut parser = Parser { lexemes: lex(&file, text)?, at: 0, depth: 0, file };
    let mut items = Vec::new();
    while *parser.peek(0) != Token::End {
        items.push(item(&mut parser)?);
    }
    Ok(items)
}

struct Parser {
    file: Position,
    lexemes: Vec<Lexeme>,
    at: usize,
    depth: usize,
}

fn capitalised(word: &str) -> bool {
    word.starts_with(char::is_uppercase)
}

impl Parser {
    fn lexeme(&self, ahead: usize) -> &Lexeme {
        &self.lexemes[(self.at + ahead).min(self.lexemes.len() - 1)]
    }

    fn peek(&self, ahead: usize) -> &Token {
        &self.lexeme(ahead).token
    }

    fn position(&self) -> Position {
        Position { line: self.lexeme(0).line, ..self.file.clone() }
    }

    fn expected(&self, what: &str) -> Error {
        let found = match self.peek(0) {
            Token::Word(text) | Token::Str(text) => format!("`{text}`"),
            Token::Mark(mark) => format!("`{mark}`"),
            Token::Int(_) | Token::Float(_) => "a number".into(),
            Token::Doc(_) => "a doc comment".into(),
            Token::End => "the end of the file".into(),
        };
        self.position().error(format!("expected {what}, found {found}"))
    }

    fn sees(&self, text: &str) -> bool {
        match self.peek(0) {
            Token::Mark(mark) => *mark == text,
            Token::Word(word) => word == text,
            _ => false,
        }
    }

    fn eat(&mut self, text: &str) -> bool {
        let seen = self.sees(text);
        self.at += usize::from(seen);
        seen
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn word(&mut self) -> Result<String> {
        let Token::Word(word) = self.peek(0).clone() else { return Err(self.expected("a name")) };
        self.at += 1;
        Ok(word)
    }

    /// Items separated by commas, up to and including `close`.
    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.sees(close) && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(items)
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == MAX_DEPTH {
            return Err(self.position().error(format!("the rule nests more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn docs(&mut self) -> String {
        let mut lines = Vec::new();
        while let Token::Doc(line) = self.peek(0) {
            lines.push(line.clone());
            self.at += 1;
        }
        lines.join(" ")
    }

    fn row(&mut self) -> Result<Row> {
        let doc = self.docs();
        let position = self.position();
        self.expect("op")?;
        // A name with a namespace, such as `tf.TFText>RoundRobinTrim`, is no word.
        let name = match self.peek(0).clone() {
            Token::Str(name) => {
                self.at += 1;
                name
            }
            _ => self.word()?,
        };
        let operands = self.ports()?;
        let results = if self.eat("->") { self.ports()? } else { vec![("result".into(), false)] };
        let attrs = if self.eat("{") { self.list("}", Self::attr_decl)? } else { Vec::new() };
        let mut traits = Vec::new();
        while matches!(self.peek(0), Token::Word(word) if word != "op") {
            traits.push((self.word()?, if self.eat("=") { self.atom()? } else { Expr::Bool(true) }));
        }
        Ok(Row { position, doc, name, operands, results, attrs, traits })
    }

    fn ports(&mut self) -> Result<Vec<(String, bool)>> {
        self.expect("(")?;
        self.list(")", |p| Ok((p.word()?, p.eat("..."))))
    }

    fn attr_decl(&mut self) -> Result<AttrDecl> {
        let name = self.word()?;
        self.expect(":")?;
        let ty = self.word()?;
        Ok(AttrDecl { name, ty, default: self.eat("=").then(|| self.atom()).transpose()? })
    }

    fn rule(&mut self) -> Result<Rule> {
        self.docs();
        let position = self.position();
        let (mut tags, mut conditions, mut lets) = (Vec::new(), Vec::new(), Vec::new());
        while self.eat("@") {
            tags.push(self.word()?);
        }
        let pattern = self.pattern_node()?;
        while self.eat("&&") {
            conditions.push(match self.let_name()? {
                Some(name) => Condition::Let(name, self.expr(CONDITION)?),
                None => Condition::Test(self.expr(CONDITION)?),
            });
        }
        self.expect("=>")?;
        while let Some(name) = self.let_name()? {
            lets.push((name, self.expr(0)?));
            self.expect(";")?;
        }
        Ok(Rule { position, tags, pattern, conditions, lets, result: self.atom()? })
    }

    fn let_name(&mut self) -> Result<Option<String>> {
        if !self.eat("let") {
            return Ok(None);
        }
        let name = self.word()?;
        self.expect("=")?;
        Ok(Some(name))
    }

    fn node<T>(
        &mut self,
        operand: fn(&mut Self) -> Result<T>,
        attr: fn(&mut Self) -> Result<T>,
        named: fn(String) -> T,
    ) -> Result<Node<T>> {
        self.expect("(")?;
        let mut names = vec![self.word()?];
        while self.eat("|") {
            names.push(self.word()?);
        }
        let mut node = Node { names, ty: None, positional: vec![], attrs: vec![], open: false, operands: vec![] };
        if self.eat("<") {
            node.ty = Some(Box::new(operand(self)?));
            self.expect(">")?;
        }
        if self.eat("[") {
            node.positional = self.list("]", attr)?;
        }
        while !self.eat(")") {
            if !self.eat("{") {
                node.operands.push(operand(self)?);
                continue;
            }
            self.list("}", |p| {
                if p.eat("..") {
                    node.open = true;
                } else {
                    let name = p.word()?;
                    node.attrs.push((name.clone(), if p.eat(":") { attr(p)? } else { named(name) }));
                }
                Ok(())
            })?;
        }
        Ok(node)
    }

    fn pattern_node(&mut self) -> Result<Node<Pattern>> {
        self.nested(|p| p.node(Self::pattern, Self::pattern, Pattern::Name))
    }

    fn pattern(&mut self) -> Result<Pattern> {
        match self.peek(0) {
            Token::Mark("(") => Ok(Pattern::Op(None, self.pattern_node()?)),
            Token::Word(word) if !capitalised(word) && word != "true" && word != "false" => {
                let name = self.word()?;
                Ok(match name {
                    _ if self.eat("...") => Pattern::Rest(name),
                    _ if self.eat(":") => Pattern::Op(Some(name), self.pattern_node()?),
                    _ if name == "_" => Pattern::Any,
                    _ => Pattern::Name(name),
                })
            }
            _ => Ok(Pattern::Equal(self.atom()?)),
        }
    }

    fn expr(&mut self, level: usize) -> Result<Expr> {
        let Some(operators) = LEVELS.get(level) else { return self.atom() };
        let mut left = self.expr(level + 1)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            left = Expr::Binary(operator, Box::new(left), Box::new(self.expr(level + 1)?));
        }
        Ok(left)
    }

    fn atom(&mut self) -> Result<Expr> {
        self.nested(|p| {
            let token = p.peek(0).clone();
            if p.sees("(") && matches!(p.peek(1), Token::Word(name) if capitalised(name) || name.contains('.')) {
                return Ok(Expr::Op(p.node(Self::atom, |p| p.expr(0), Expr::Name)?));
            }
            p.at += 1;
            Ok(match token {
                Token::Int(n) => Expr::Int(n),
                Token::Float(x) => Expr::Float(x),
                Token::Str(text) => Expr::Str(text),
                Token::Word(word) if word == "true" || word == "false" => Expr::Bool(word == "true"),
                Token::Word(word) if p.lexeme(0).joined && p.eat("(") => Expr::Call(word, p.list(")", |p| p.expr(0))?),
                Token::Word(word) if capitalised(&word) => Expr::Constant(word),
                Token::Word(word) => Expr::Name(word),
                Token::Mark("[") => Expr::List(p.list("]", |p| p.expr(0))?),
                Token::Mark(sign @ ("-" | "!")) => match (sign, p.atom()?) {
                    ("-", Expr::Int(n)) => Expr::Int(n.wrapping_neg()),
                    ("-", Expr::Float(x)) => Expr::Float(-x),
                    (_, operand) => Expr::Unary(sign, Box::new(operand)),
                },
                Token::Mark("(") => {
                    let inner = p.expr(0)?;
                    p.expect(")")?;
                    inner
                }
                _ => {
                    p.at -= 1;
                    return Err(p.expected("a value"));
                }
            })
        })
    }
}
