//! Appends events to one file for each account. An account's events stay in order, and accounts are
//! written side by side, with no lock around any file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use pool_executors::{Lanes, TaskHandle, ThreadPool};

const ACCOUNTS: u32 = 8;
const EVENTS: u32 = 2000;

fn append(ledger: &Path, event: u32) -> io::Result<()> {
    let mut file: File = File::options().create(true).append(true).open(ledger)?;
    writeln!(file, "{event}")
}

fn main() -> anyhow::Result<()> {
    let folder: tempfile::TempDir = tempfile::tempdir()?;
    let ledger = |account: u32| -> PathBuf { folder.path().join(format!("{account}.log")) };
    let pool: ThreadPool = pool_executors::fixed(4)?;
    // The loop below waits whenever an account is 32 events behind.
    let accounts: Lanes<u32> = Lanes::bounded(&pool, 32, 1024)?;

    let mut writes: Vec<TaskHandle<io::Result<()>>> = Vec::new();
    for event in 0..EVENTS {
        let account: u32 = event % ACCOUNTS;
        let path: PathBuf = ledger(account);
        writes.push(accounts.submit(account, move || append(&path, event))?);
    }

    for account in 0..ACCOUNTS {
        // A read in the account's lane sees every write that was submitted before it.
        let path: PathBuf = ledger(account);
        let text: String = accounts
            .submit(account, || fs::read_to_string(path))?
            .join()??;
        let events: Vec<u32> = text.lines().map(str::parse).collect::<Result<_, _>>()?;
        anyhow::ensure!(events.is_sorted(), "account {account} is out of order");
        println!("account {account}: {} events, in order", events.len());
    }
    for write in writes {
        write.join()??;
    }
    Ok(())
}
