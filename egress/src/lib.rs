//! The only code that opens a connection to a host: name lookup, address checks, the corporate proxy, TLS, and the
//! pool that keeps connections for reuse.
//!
//! Every way in takes a [`Route`](garita_gate::Route), which only a permit gives and which names one host. So no
//! name is looked up before its action has been admitted, and no action can reach another host.

mod error;
mod pool;
mod read_ahead;
mod stream;

mod tcp;
mod tls;

mod corporate_proxy;

mod open;

mod postgres;

pub use corporate_proxy::authorization_for_plain_http;
pub use error::root_cause;
pub use open::{PlainHttp, open, open_plain_http, open_tls};
pub use pool::{Lease, Pool, Poolable, Pooled};
pub use postgres::{Encryption, PostgresStream, cancel_postgres_query, open_postgres};
pub use read_ahead::ReadAhead;
pub use stream::Stream;
pub use tls::{Protocols, TlsStream};
