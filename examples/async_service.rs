//! A log inside a tokio service. Request handlers await durability, a task bills each order exactly once, and another
//! follows the invoices. The billing task is shut down halfway and started again.
//!
//! Run it with `cargo run --example async_service`.

use skidway::{Config, ConsumerConfig, Error, Log, Position, Record, Start, Topic, TopicConfig};
use std::time::Duration;
use tokio::{
    sync::oneshot,
    task::{JoinSet, spawn_blocking},
    time::{sleep, timeout},
};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const ORDERS: usize = 2000;

#[derive(Clone)]
struct Service {
    log: Log,
    orders: Topic,
    invoices: Topic,
}

impl Service {
    /// Returns once the order is durable. Requests that wait at the same time share one sync, and hold no thread.
    async fn place_order(self, number: usize) -> Result<Position> {
        loop {
            // `send` would block the runtime's thread while the log has no room.
            match self.orders.try_send(Record::new(number.to_string()).key(format!("customer-{}", number % 50))) {
                Err(Error::NoRoom { .. }) => sleep(Duration::from_millis(5)).await,
                sent => return Ok(sent?.await?),
            }
        }
    }

    /// Stores each poll's invoices together with the group's offsets, until it is told to stop.
    async fn bill(self, mut shutdown: oneshot::Receiver<()>) -> Result<()> {
        let mut consumer = self.log.consumer("billing", &[&self.orders], ConsumerConfig::default().max_records(100))?;
        loop {
            let orders = tokio::select! {
                // A poll that is cancelled loses no record.
                orders = consumer.poll_async() => orders?,
                _ = &mut shutdown => return Ok(()),
            };
            let mut batch = self.log.write_batch();
            for order in &orders {
                batch.append(&self.invoices, Record::from(order))?;
            }
            batch.consume(&orders)?;
            spawn_blocking(|| batch.send()).await??.await?;
        }
    }

    /// Waits for this many invoices, and gives their order numbers.
    async fn invoiced(&self, count: usize) -> Result<Vec<usize>> {
        let (mut reader, mut numbers) = (self.invoices.reader(0, Start::Earliest)?, Vec::new());
        while numbers.len() < count {
            for invoice in &timeout(Duration::from_secs(60), reader.poll_async()).await?? {
                numbers.push(str::from_utf8(invoice.value().unwrap_or_default())?.parse()?);
            }
        }
        Ok(numbers)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().to_owned();
    // Opening, making topics and closing all block.
    let service = spawn_blocking(|| -> skidway::Result<_> {
        let log = Log::open(path, Config::default())?;
        let orders = log.ensure_topic("orders", TopicConfig::default().partitions(4))?;
        Ok(Service { orders, invoices: log.ensure_topic("invoices", TopicConfig::default())?, log })
    })
    .await??;

    for (numbers, wanted) in [(0..ORDERS / 2, ORDERS / 4), (ORDERS / 2..ORDERS, ORDERS)] {
        let (stop, shutdown) = oneshot::channel();
        let billing = tokio::spawn(service.clone().bill(shutdown));
        let requests: JoinSet<_> = numbers.map(|number| service.clone().place_order(number)).collect();
        let invoiced = service.invoiced(wanted).await?.len();
        drop(stop);
        billing.await??;
        let placed = requests.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.len();
        println!("{placed} orders placed; billing stopped after {invoiced} invoices or more");
    }

    let mut numbers = service.invoiced(service.invoices.offsets(0)?.end as usize).await?;
    numbers.sort_unstable();
    assert_eq!(numbers, Vec::from_iter(0..ORDERS));
    println!("{ORDERS} orders, each with one invoice");
    Ok(spawn_blocking(move || service.log.close()).await??)
}
