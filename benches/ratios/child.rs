//! Running a task in a fresh copy of this program, to measure the whole process or to kill it.

use crate::support::Result;
use std::{
    env,
    io::{self, BufRead, BufReader, Read},
    path::Path,
    process::{Command, Stdio},
};

pub const FLAG: &str = "--child";

/// Its function is given a directory and numbers, and ends by calling [`answer`].
#[derive(Clone, Copy)]
pub struct Task {
    pub name: &'static str,
    pub body: fn(&Path, &[u64]) -> Result<()>,
}

impl Task {
    /// Runs the task until it answers, and then kills it as `kill -9` does.
    pub fn run<const N: usize>(self, directory: &Path, numbers: &[u64]) -> Result<[f64; N]> {
        let mut command = Command::new(env::current_exe()?);
        command.args([FLAG, self.name]).arg(directory).args(numbers.iter().map(u64::to_string));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let mut line = String::new();
        let read = BufReader::new(child.stdout.take().expect("it is piped")).read_line(&mut line);
        child.kill()?;
        child.wait()?;
        read?;
        if line.is_empty() {
            return Err(format!("task {} ended without an answer", self.name).into());
        }
        let figures = line.split_whitespace().map(str::parse).collect::<std::result::Result<Vec<f64>, _>>()?;
        figures.try_into().map_err(|_| format!("task {} answered {line:?}", self.name).into())
    }
}

/// Hands figures to the parent and waits to be killed, with the caller's log still open. It returns only if the parent
/// has gone.
pub fn answer(figures: &[f64]) -> Result<()> {
    println!("{}", figures.iter().map(f64::to_string).collect::<Vec<_>>().join(" "));
    io::stdin().read_to_end(&mut Vec::new())?;
    Ok(())
}

/// The child's side of [`Task::run`].
pub fn serve(tasks: &[Task], arguments: &[String]) -> Result<()> {
    let [name, directory, numbers @ ..] = arguments else { return Err("a task needs a name and a directory".into()) };
    let task = tasks.iter().find(|task| task.name == name).ok_or_else(|| format!("there is no task {name:?}"))?;
    let numbers = numbers.iter().map(|number| number.parse()).collect::<std::result::Result<Vec<_>, _>>()?;
    (task.body)(Path::new(directory), &numbers)
}
