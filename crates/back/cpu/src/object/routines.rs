//! The code of an object that is the same for every model. It walks the tables that `format` describes.

use tenrace_codegen::{Function, Kind, Target, Ty, Width};

use super::format::{RECORD_WORDS, base, commands, opcode, scratch, status};
use super::team::{Job, Team};
use crate::emit::{self, Bundle, CodeBuilder};

/// The status of a call that has not ended.
const RUNNING: i64 = -1;

/// What goes from one record to the next: its address, the direction, and the status.
type State<'a> = [Bundle<'a>; 3];

/// One call of `run`.
#[derive(Clone, Copy)]
struct Run<'a> {
    table: Bundle<'a>,
    team: Team<'a>,
    records: Bundle<'a>,
}

/// `size_t run(void *const *table)`.
pub fn run(target: &Target) -> Function {
    let code = CodeBuilder::new("run", target, &[Ty::Ptr]);
    let [table] = code.params();
    let [weights, memory, team] = [base::WEIGHTS, base::SCRATCH, base::TEAM].map(|index| table.word(index));
    let run = Run { table, team: Team(team).take(), records: weights + weights.word(0) };
    memory.plus(scratch::HELPERS as i64).write(run.team.helpers(), Width::B32);
    let last_direction = memory.plus(scratch::DIRECTION as i64);
    let direction = !last_direction.read(Width::B32) & 1;
    last_direction.write(direction, Width::B32);
    let [.., status] = code.again_while([run.records, direction, code.size(RUNNING)], |state| {
        let [record, direction, _] = state;
        let cancel = table.word(base::CANCEL);
        let [cancelled] = code.either(cancel.ne(0), || [cancel.read_atomically(Width::B8)], || [code.size(0)]);
        let stop = || [record, direction, code.size(status::CANCELLED as i64)];
        let next @ [_, _, status] = code.either(cancelled.eq(0), || run.record(state), stop);
        (status.eq(RUNNING), next)
    });
    run.team.give_back();
    let status = status.value();
    code.finish_with(status)
}

impl<'a> Run<'a> {
    /// The address that the two words at `words` describe.
    fn address(self, words: Bundle<'a>) -> Bundle<'a> {
        self.table.at(words.word(0)).word(0) + words.word(1)
    }

    /// Does what the record at `at` says.
    fn record(self, [at, direction, status]: State<'a>) -> State<'a> {
        let code = at.code;
        let record_bytes = RECORD_WORDS as i64 * at.word_bytes();
        let next = at.plus(record_bytes);
        let fields = at.after(1);
        let go = |to: Bundle<'a>| [to, direction, status];
        let numbered = |number: Bundle<'a>| self.records.advanced(number, record_bytes);
        let call = || {
            self.call(fields, direction);
            go(next)
        };
        let resolve = || {
            self.resolve(fields);
            go(next)
        };
        let jump = || go(numbered(fields.word(0)));
        let jump_if_all = || {
            let bytes = self.address(fields);
            let none = code.size(0);
            let zeros = code.repeat((0, fields.word(2), 1), &[none], |index, zeros| {
                vec![zeros[0] | (bytes + index).read(Width::B8).eq(0).cast(Ty::Ptr)]
            });
            go(zeros[0].eq(0).select(numbered(fields.word(3)), next))
        };
        let skip = || {
            let count = self.address(fields).read(Width::B32);
            let most = fields.word(2);
            go(next.advanced(count.binary(Kind::LtU, most).select(count, most), record_bytes))
        };
        let turn = || [next, direction ^ 1, status];
        let exit = || [at, direction, fields.word(0)];
        // The commonest come first.
        let arms: [(i64, &dyn Fn() -> State<'a>); 7] = [
            (opcode::CALL, &call),
            (opcode::JUMP_IF_ALL, &jump_if_all),
            (opcode::TURN, &turn),
            (opcode::JUMP, &jump),
            (opcode::SKIP, &skip),
            (opcode::RESOLVE, &resolve),
            (opcode::EXIT, &exit),
        ];
        dispatch(at.word(0), &arms)
    }

    fn call(self, fields: Bundle<'a>, direction: Bundle<'a>) {
        let code = fields.code;
        let [slot, tasks, most_threads, alternates] = fields.words();
        let job = Job { slot: self.table.word(base::SCRATCH) + slot, backwards: direction & alternates };
        let threads = (self.team.helpers() + 1).min(most_threads);
        let alone = || {
            job.work(code.size(0), tasks, code.size(0));
            []
        };
        let together = || {
            self.team.share(job, tasks, threads);
            []
        };
        code.either(threads.eq(1), alone, together);
    }

    fn resolve(self, fields: Bundle<'a>) {
        let [list, count, slot] = fields.words();
        let list = self.table.word(base::WEIGHTS) + list;
        let slots = self.table.word(base::SCRATCH) + slot;
        let fill = |index: Bundle<'a>| slots.at(index).set_word(self.address(list.at(index * 2)));
        fields.code.for_range((fields.like(0), count, 1), fill);
    }
}

/// The arm for `opcode`, or else the last.
fn dispatch<'a>(opcode: Bundle<'a>, arms: &[(i64, &dyn Fn() -> State<'a>)]) -> State<'a> {
    let (own, arm) = arms[0];
    let others = &arms[1..];
    if others.is_empty() { arm() } else { opcode.code.either(opcode.eq(own), arm, || dispatch(opcode, others)) }
}

/// The routine whose tasks are the bytes to copy from its first operand to its second, which may overlap from below.
pub fn copy(target: &Target) -> Function {
    let code = CodeBuilder::new("copy", target, &[Ty::Ptr; 3]);
    let [operands, start, end] = code.params();
    let [from, to] = operands.words();
    emit::copy::bytes(from, to, start, end);
    code.finish()
}

/// The routine whose tasks are the chunks of a pipeline.
pub fn pipeline(target: &Target) -> Function {
    let code = CodeBuilder::new("pipeline", target, &[Ty::Ptr; 4]);
    let [operands, begin, end, thread] = code.params();
    let [weights, memory, operand_tables, list] = operands.words();
    let table = operand_tables + thread * list.word(0);
    let [first, last] = [begin, end].map(|chunk| list.at(chunk).word(1));
    code.for_range((first, last, commands::WORDS * target.pointer_bytes()), |offset| {
        let command = weights + offset;
        let stage = weights + command.word(0);
        let slot = memory + stage.word(0);
        code.for_range((code.size(0), stage.word(1), 1), |operand| {
            let [bytes_per_thread, origin_word] = stage.at(operand * 2).after(2).words();
            let entry = table.at(operand);
            let own_line_buffer = slot.at(operand).word(1) + thread * bytes_per_thread;
            entry.set_word(own_line_buffer - command.at(origin_word).word(0));
        });
        slot.word(0).call([table, command.word(1), command.word(2), thread]);
    });
    code.finish()
}
