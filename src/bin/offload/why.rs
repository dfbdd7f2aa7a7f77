//! `offload why`.

use offload::{Need, Request, Step, Target};
use serde::Serialize;

use crate::args::Why;
use crate::build::{Build, no_target};
use crate::console::{self, Failure, Outcome};

#[derive(Serialize)]
struct Answer {
    target: Target,
    /// From the kernel on; `None` if it has no such need.
    path: Option<Vec<Step>>,
}

pub fn run(args: &Why, build: &Build) -> Outcome {
    if build.is_portable() {
        return Err(Failure::call("what a kernel needs depends on the GPU; name one with --arch"));
    }
    let inputs = build.line.inputs()?;
    let program = build.program(&inputs)?;
    let (need, what) = match &*args.need {
        "hostcall" => (Need::Hostcall, "hostcall"),
        "heap" => (Need::Heap, "the heap"),
        symbol => (Need::Symbol(symbol.into()), symbol),
    };
    let mut answers = Vec::new();
    for target in build.targets(&program, None)? {
        let options = build.options(Some(target))?;
        answers.push(Answer { target, path: program.why(&Request::new(target, &options), &args.kernel, &need)? });
    }
    if answers.is_empty() {
        return Err(no_target(&inputs));
    } else if args.json {
        return console::print_json(&answers);
    }
    let mut text = String::new();
    for Answer { target, path } in answers {
        let verdict = if path.is_some() { format!("needs {what}:") } else { format!("does not need {what}") };
        text += &format!("{target}: {} {verdict}\n", args.kernel);
        let steps = path.iter().flatten().enumerate();
        text.extend(steps.map(|(depth, step)| format!("  {}{step}\n", if depth == 0 { "" } else { "-> " })));
    }
    console::print(text)
}
