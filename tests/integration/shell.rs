//! The shell of `dfcuda sql`, through a pseudo-terminal.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Child;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;
use std::{ptr, thread};

use crate::support::{DEVICE, dfcuda_command};

const PROMPT: &str = "dfcuda> ";
const CTRL_C: &str = "\x03";
const CTRL_D: &str = "\x04";
const UP: &str = "\x1b[A";
const PATIENCE: Duration = Duration::from_secs(300);

struct Shell {
    process: Child,
    keyboard: File,
    screen: Receiver<Vec<u8>>,
    unread: String,
}

fn pseudo_terminal() -> (File, File) {
    let (mut ours, mut theirs) = (0, 0);
    let size = libc::winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: it writes two new descriptors, which nothing else owns.
    unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, ptr::null_mut(), ptr::null(), &size), 0);
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    }
}

impl Shell {
    /// With the tables in `dir`, and its history there too.
    fn start(dir: &Path) -> Self {
        let (keyboard, terminal) = pseudo_terminal();
        let mut command = dfcuda_command();
        command.args(["sql", "--device", &DEVICE, "--mode", "always", "--dir", "."]);
        command.current_dir(dir).env("XDG_STATE_HOME", dir.join(".state")).env("TERM", "xterm");
        let copy = || terminal.try_clone().unwrap();
        command.stdin(copy()).stdout(copy()).stderr(copy());
        // Only a process's controlling terminal turns Ctrl-C into a signal.
        // SAFETY: both calls are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                match libc::setsid() < 0 || libc::ioctl(0, libc::TIOCSCTTY, 0) < 0 {
                    true => Err(io::Error::last_os_error()),
                    false => Ok(()),
                }
            })
        };
        let (mut output, (sender, screen)) = (keyboard.try_clone().unwrap(), mpsc::channel());
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = output.read(&mut bytes)
                && sender.send(bytes[..count].to_vec()).is_ok()
            {}
        });
        let mut shell =
            Self { process: command.spawn().unwrap(), keyboard, screen, unread: String::new() };
        shell.read_to(PROMPT);
        shell
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// What is shown from here to the end of `text`.
    #[track_caller]
    fn read_to(&mut self, text: &str) -> String {
        while !self.unread.contains(text) {
            let Ok(bytes) = self.screen.recv_timeout(PATIENCE) else {
                panic!("no {text:?} in {:?}", self.unread)
            };
            self.unread += &String::from_utf8_lossy(&bytes);
        }
        self.unread.drain(..self.unread.find(text).unwrap() + text.len()).collect()
    }

    /// Enters a line, and waits for `answer` and the next prompt.
    #[track_caller]
    fn enter(&mut self, line: &str, answer: &str) -> String {
        self.press(&format!("{line}\r"));
        self.read_to("\n");
        self.read_to(answer) + &self.read_to("> ")
    }

    fn leave(mut self, keys: &str) {
        self.press(keys);
        assert!(self.process.wait().unwrap().success());
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        self.process.kill().ok();
    }
}

#[test]
fn statements_span_lines_and_errors_do_not_end_it() {
    let dir = tempfile::tempdir().unwrap();
    let mut shell = Shell::start(dir.path());
    for line in ["SELECT 6 * 7 AS n, -- not the end;", "'nor;", "this' AS s"] {
        assert!(shell.enter(line, "").ends_with("...> "));
    }
    assert!(shell.enter(";", "1 row in ").contains("| 42 | nor;"));
    shell.enter("SELECT nothing;", "error: ");
    shell.enter(".nothing", "there is no command .nothing");
    let long = shell.enter("FROM range(1000);", "1000 rows in ");
    assert!(long.contains("| 99 ") && !long.contains("| 100 ") && long.contains("first 100 rows"));
    shell.enter(".format csv", "");
    shell.enter("FROM range(1000);", "\n999\r\n");
    shell.leave(CTRL_D);
}

#[test]
fn commands_list_describe_and_cache_tables() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("sales.csv"), "shop,amount\nOslo,1\nOslo,2\n").unwrap();
    let mut shell = Shell::start(dir.path());
    shell.enter(".help", ".uncache TABLE");
    shell.enter(".tables", "sales\r\n");
    shell.enter(".describe sales", "| amount      | Int64");
    shell.enter(".cache sales", "0 rows in ");
    shell.enter(".tables", "sales (2 rows in ");
    let answer = shell.enter("SELECT shop, sum(amount) FROM sales GROUP BY shop;", "| Oslo | 3 ");
    assert!(!answer.contains("On the CPU"), "{answer}");
    shell.enter(".uncache sales;", "0 rows in ");
    shell.enter(".tables", "sales\r\n");
    shell.leave(".quit\r");
}

#[test]
fn ctrl_c_cancels_only_the_query_or_the_entry() {
    let dir = tempfile::tempdir().unwrap();
    let mut shell = Shell::start(dir.path());
    shell.enter("CREATE TABLE t AS SELECT 41 AS n;", "0 rows in ");
    let endless = "SELECT max(value % 7) AS n FROM range(1000000000000000)";
    for start in ["", "SET gpu.mode = 'off'; ", "CREATE OR REPLACE TABLE t AS "] {
        shell.press(&format!("{start}{endless};\r"));
        // The spinner's elapsed time.
        shell.read_to("ing: ");
        shell.press(CTRL_C);
        shell.read_to("Cancelled");
        shell.read_to(PROMPT);
    }
    shell.enter("SELECT half of a", "");
    shell.press(CTRL_C);
    shell.read_to(PROMPT);
    shell.enter("SELECT n + 1 FROM t;", "| 42 ");
    shell.leave(CTRL_D);
}

#[test]
fn the_history_is_private_and_outlasts_the_process() {
    let dir = tempfile::tempdir().unwrap();
    let mut shell = Shell::start(dir.path());
    shell.enter("SELECT 6", "");
    shell.enter("* 7;", "| 42 ");
    shell.leave(CTRL_D);
    let history = dir.path().join(".state/datafusion-cuda/history");
    assert_eq!(history.metadata().unwrap().permissions().mode() & 0o077, 0);

    let mut shell = Shell::start(dir.path());
    shell.enter(UP, "| 42 ");
    shell.leave(CTRL_D);
}

#[test]
fn the_history_keeps_no_credential() {
    let dir = tempfile::tempdir().unwrap();
    let mut shell = Shell::start(dir.path());
    shell.enter("FROM 'https://ann:hunter2@localhost/t.csv';", "no user, password or query");
    shell.enter("FROM 'https://localhost/t.csv?signature=hunter2';", "no user, password or query");
    shell.enter("SET s3_secret_access_key = 'hunter2';", "error: ");
    shell.enter("SELECT 6 * 7;", "| 42 ");
    shell.leave(CTRL_D);
    let history = fs::read_to_string(dir.path().join(".state/datafusion-cuda/history")).unwrap();
    assert!(history.contains("6 * 7") && !history.contains("hunter2"), "{history}");
}

#[test]
fn no_value_reaches_the_terminal_as_a_control_code() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("t\x07.csv"), "s\n1\n").unwrap();
    fs::write(dir.path().join("u.csv"), "s\na\x1b[2Jb\u{9b}\n").unwrap();
    let mut shell = Shell::start(dir.path());
    shell.enter("FROM u;", "+---------+\r\n| a␛[2Jb\u{fffd} |");
    shell.enter("SELECT s::INT FROM u;", "'a␛[2Jb");
    shell.enter(".tables", "t␇");
    shell.enter(".format csv", "");
    shell.enter("FROM u;", "a␛[2Jb");
    shell.leave(CTRL_D);
}
