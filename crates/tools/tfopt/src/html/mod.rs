//! Self-contained pages that show what the compiler did.

mod graph;
mod passes;

pub use graph::{blocked_page, graph_page};
use html_escape::encode_safe as escape;
pub use passes::PassesPage;

fn page(title: &str, body: &str) -> String {
    let (title, style, script) = (escape(title), include_str!("page.css"), include_str!("page.js"));
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>{title}</title>\n<style>\n{style}</style>\n\
         <h1>{title}</h1>\n{body}\n<script>\n{script}</script>\n</html>\n"
    )
}
