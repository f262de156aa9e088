//! Bank accounts as an event store. An account is the history of its key, and a command appends an event only if that
//! history has not grown since it was read. Tellers race for the same money, and no account is overdrawn.
//!
//! Run it with `cargo run --example event_sourcing`.

use serde::{Deserialize, Serialize};
use skidway::{Config, Error, Log, Position, Record, Topic, TopicConfig};
use std::thread;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ACCOUNTS: [&str; 3] = ["alice", "bob", "carol"];
const OPENING_BALANCE: u64 = 100;
const TELLERS: u64 = 4;
const TRANSFERS_EACH: usize = 50;

#[derive(Serialize, Deserialize)]
enum Event {
    Received(u64),
    Paid(u64),
}

#[derive(Default)]
struct Account {
    balance: u64,
    events: usize,
    /// Where its last event is, which serves as its version.
    version: Option<Position>,
}

struct Bank {
    log: Log,
    events: Topic,
}

impl Bank {
    fn open(directory: &tempfile::TempDir) -> Result<Self> {
        let log = Log::open(directory, Config::default())?;
        let events = log.ensure_topic("accounts", TopicConfig::default().partitions(2).key_index(true))?;
        Ok(Self { log, events })
    }

    /// Replays one account's events, and reads no other's.
    fn load(&self, name: &str) -> Result<Account> {
        let mut account = Account::default();
        for record in self.events.history(name)? {
            let record = record?;
            account.balance = match serde_json::from_slice(record.value().unwrap_or_default())? {
                Event::Received(amount) => account.balance + amount,
                Event::Paid(amount) => account.balance.checked_sub(amount).ok_or("an account was overdrawn")?,
            };
            (account.events, account.version) = (account.events + 1, Some(record.position()));
        }
        Ok(account)
    }

    /// Appends all the events if `name` is still at `version`, and says whether it was.
    fn append_if(&self, name: &str, version: Option<Position>, events: &[(&str, Event)]) -> Result<bool> {
        let mut batch = self.log.write_batch();
        batch.expect_latest(&self.events, name, version);
        for (account, event) in events {
            batch.append(&self.events, Record::new(serde_json::to_vec(event)?).key(*account))?;
        }
        match batch.commit() {
            Err(Error::KeyConflict { .. }) => Ok(false),
            committed => Ok(committed.map(|_| true)?),
        }
    }

    /// Says whether the name was free.
    fn open_account(&self, name: &str) -> Result<bool> {
        self.append_if(name, None, &[(name, Event::Received(OPENING_BALANCE))])
    }

    /// Says whether the payer could afford it. Only the payer needs a condition, since anyone may receive.
    fn transfer(&self, from: &str, to: &str, amount: u64) -> Result<bool> {
        loop {
            let payer = self.load(from)?;
            if payer.balance < amount {
                return Ok(false);
            }
            if self.append_if(from, payer.version, &[(from, Event::Paid(amount)), (to, Event::Received(amount))])? {
                return Ok(true);
            }
        }
    }
}

/// Gives how many of its transfers were made.
fn teller(bank: &Bank, seed: u64) -> Result<usize> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut transfer = || {
        let from = random.usize(..ACCOUNTS.len());
        bank.transfer(ACCOUNTS[from], ACCOUNTS[(from + 1) % ACCOUNTS.len()], random.u64(1..=OPENING_BALANCE))
    };
    (0..TRANSFERS_EACH).map(|_| transfer().map(usize::from)).sum()
}

fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let bank = Bank::open(&directory)?;
    for name in ACCOUNTS {
        assert!(bank.open_account(name)?);
    }
    assert!(!bank.open_account("alice")?, "an account is opened once");

    let stale = bank.load("alice")?;
    assert!(bank.transfer("alice", "bob", OPENING_BALANCE)?);
    assert!(!bank.append_if("alice", stale.version, &[("alice", Event::Paid(1))])?, "that money is spent");

    let made = thread::scope(|scope| {
        let bank = &bank;
        let tellers = Vec::from_iter((0..TELLERS).map(|seed| scope.spawn(move || teller(bank, seed))));
        tellers.into_iter().map(|teller| teller.join().expect("no teller panics")).sum::<Result<usize>>()
    })? + 1;
    bank.log.close()?;

    // Nothing but the events was stored.
    let (bank, mut money, mut events) = (Bank::open(&directory)?, 0, 0);
    for name in ACCOUNTS {
        let account = bank.load(name)?;
        println!("{name} has {} after {} events", account.balance, account.events);
        (money, events) = (money + account.balance, events + account.events);
    }
    assert_eq!(money, OPENING_BALANCE * ACCOUNTS.len() as u64);
    assert_eq!(events, ACCOUNTS.len() + 2 * made);
    println!("{made} transfers, no overdraft, and the money adds up");
    Ok(())
}
