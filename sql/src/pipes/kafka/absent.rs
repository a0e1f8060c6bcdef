//! A build without the feature `kafka` refuses every topic.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ops::Range;

use lakebed_format::{Cancellation, Error, Result};

use super::{Message, Reading, Topic};

pub(super) fn check_available<T>() -> Result<T> {
    Err(Error::unsupported("Kafka in this build (the feature kafka adds it)"))
}

pub(crate) struct Connection {
    pub topic: Topic,
    never: Infallible,
}

impl Connection {
    pub fn open(_: &Topic) -> Result<Self> {
        check_available()
    }

    pub fn bounds(&self) -> Result<BTreeMap<i32, Range<i64>>> {
        match self.never {}
    }

    pub fn read(&self, _: BTreeMap<i32, Range<i64>>) -> Result<Reading> {
        match self.never {}
    }

    pub fn next(&self, _: &mut Reading, _: &Cancellation) -> Result<Option<Message>> {
        match self.never {}
    }
}
