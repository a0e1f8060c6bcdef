//! The protocols that have a listener of their own.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Protocol {
    /// With the Iceberg catalog.
    Http,
    Postgres,
    Flight,
}

impl Protocol {
    pub const ALL: [Self; 3] = [Self::Http, Self::Postgres, Self::Flight];

    /// What the audit and the metrics call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Postgres => "postgres",
            Self::Flight => "flight",
        }
    }
}
