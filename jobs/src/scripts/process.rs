//! A process that ends with all its children: when it exits, when it is cancelled, and when the runner dies.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use lakebed_format::{Cancellation, Error, Result, lock};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// The history keeps the end of what a script prints.
const MAX_LOG_BYTES: usize = 64 << 10;
const MAX_LAST_LINE_CHARACTERS: usize = 500;
const WATCH_INTERVAL: Duration = Duration::from_millis(20);
/// The rest of the output is awaited for so long, since a process that could not be ended may hold it open.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(1);

/// Starts its arguments as a program, and leaves a process in their group that waits on the standard input. Only the
/// runner holds the other end of that, so if the runner dies, that process ends the group.
const LAUNCHER: &str =
    r#"exec 3<&0; ( (read _ <&3; kill -KILL 0) >/dev/null 2>&1 & ); exec "$@" </dev/null 3<&-"#;

/// Ends the processes that have left the group, as far as Linux shows them. They still have `mark` in their environment.
fn kill_marked(mark: &str) {
    for process in std::fs::read_dir("/proc").into_iter().flatten().flatten() {
        let id = process.file_name().to_str().and_then(|name| Pid::from_raw(name.parse().ok()?));
        let Some((id, environment)) =
            id.and_then(|id| Some((id, std::fs::read(process.path().join("environ")).ok()?)))
        else {
            continue;
        };
        if environment.split(|byte| *byte == 0).any(|variable| variable == mark.as_bytes()) {
            // It may have ended by itself meanwhile.
            let _ = kill_process(id, Signal::KILL);
        }
    }
}

/// The end of the output of a process.
#[derive(Default)]
struct Tail {
    bytes: VecDeque<u8>,
    dropped_bytes: usize,
}

impl Tail {
    fn follow(tail: &Mutex<Self>, mut output: impl Read) {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = output.read(&mut buffer) {
            let mut tail = lock(tail);
            tail.bytes.extend(&buffer[..length]);
            let excess = tail.bytes.len().saturating_sub(MAX_LOG_BYTES);
            tail.bytes.drain(..excess);
            tail.dropped_bytes += excess;
        }
    }

    fn text(&mut self) -> String {
        let note = (self.dropped_bytes > 0)
            .then(|| format!("(the first {} bytes are left out)\n", self.dropped_bytes));
        note.unwrap_or_default() + String::from_utf8_lossy(self.bytes.make_contiguous()).trim_end()
    }
}

/// Runs `command` in `folder` with nothing but `variables`, and puts what it prints into `log`. `mark` is one of those
/// variables with its value, which no other process has.
pub(super) fn run(
    command: &[OsString],
    variables: &[(&str, OsString)],
    (folder, mark): (&Path, &str),
    cancellation: &Cancellation,
    log: &mut String,
) -> Result<()> {
    let failed = |cause| Error::io("run", "the script", &cause);
    let (output, input) = std::io::pipe().map_err(failed)?;
    let mut child = Command::new("/bin/sh")
        .args(["-c", LAUNCHER, "lakebed-task"])
        .args(command)
        .env_clear()
        .envs(variables.iter().cloned())
        .current_dir(folder)
        .process_group(0)
        .stdin(Stdio::piped())
        .stdout(input.try_clone().map_err(failed)?)
        .stderr(input)
        .spawn()
        .map_err(failed)?;
    let (group, lifeline, tail) =
        (Pid::from_child(&child), child.stdin.take(), Arc::<Mutex<Tail>>::default());
    let ((exited, exit), (drained, drain), own_tail) = (channel(), channel::<()>(), tail.clone());
    let thread = || std::thread::Builder::new().name("lakebed-script".to_owned());
    thread().spawn(move || exited.send(child.wait())).map_err(failed)?;
    let follow = move || {
        Tail::follow(&own_tail, output);
        drop(drained);
    };
    thread().spawn(follow).map_err(failed)?;
    let status = loop {
        match (exit.recv_timeout(WATCH_INTERVAL), cancellation.check()) {
            (Ok(status), _) => break status.map_err(failed),
            (Err(RecvTimeoutError::Disconnected), _) => {
                break Err(Error::internal("the end of a script was lost"));
            }
            (_, Err(cancelled)) => break Err(cancelled),
            (_, Ok(())) => {}
        }
    };
    // The group is gone already if the script has ended it itself.
    let _ = kill_process_group(group, Signal::KILL);
    drop(lifeline);
    kill_marked(mark);
    let _ = drain.recv_timeout(OUTPUT_TIMEOUT);
    *log = lock(&tail).text();
    match status? {
        status if status.success() => Ok(()),
        status => {
            let last_line = String::from_iter(
                log.lines().next_back().unwrap_or_default().chars().take(MAX_LAST_LINE_CHARACTERS),
            );
            let separator = if last_line.is_empty() { "" } else { ", after printing: " };
            Err(Error::invalid(format!("the script has ended with {status}{separator}{last_line}")))
        }
    }
}
