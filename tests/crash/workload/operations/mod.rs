//! What a workload can do. Each operation draws its arguments from the run's seed, makes its calls, and has the run
//! judge the results. One that has nothing to work on does nothing.

pub mod copies;
pub mod deferred;
pub mod groups;
pub mod producers;
pub mod reads;
pub mod removal;
pub mod topics;
pub mod transactions;
pub mod trouble;
pub mod upkeep;
pub mod workers;
pub mod writes;

use super::{
    Run,
    model::{Holder, Model, TopicKey},
};
use skidway::{Log, Producer, Topic};

#[derive(Clone, Copy)]
pub struct Operation {
    pub name: &'static str,
    pub perform: fn(&mut Run),
}

macro_rules! operation {
    ($module:ident :: $function:ident) => {
        $crate::workload::operations::Operation {
            name: concat!(stringify!($module), "::", stringify!($function)),
            perform: $crate::workload::operations::$module::$function,
        }
    };
}
pub(crate) use operation;

/// What a program would hold of an open log. Those that are deleted, fenced or ended stay, to be refused.
#[derive(Default)]
pub(super) struct Handles {
    topics: Vec<(TopicKey, Topic)>,
    producers: Vec<(Holder, Producer)>,
    transactions: Vec<transactions::Begun>,
    unresolved: Vec<writes::Unresolved>,
}

impl Handles {
    pub fn of(log: &Log, model: &Model) -> Self {
        let handle = |key: TopicKey| (key, log.topic(key.name).expect("the topic was just read"));
        Self { topics: model.topics.values().map(|topic| handle(topic.key)).collect(), ..Self::default() }
    }
}
