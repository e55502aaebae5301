//! A simple query, which is run as a batch of its statements.

use bytes::Bytes;

use super::connection::{Session, Source};
use super::extended::not_utf8;
use crate::link::Ended;
use crate::prepared::{Bound, Call, RestOfQuery};
use crate::sql;
use crate::wire::SqlText;
use crate::wire::to_server::NO_ARGUMENTS;

impl Session {
    pub(super) async fn begin_query(&mut self, sql: SqlText) -> Result<(), Ended> {
        self.release_held();
        if let Some(sql) = sql {
            return self.continue_query(RestOfQuery { sql, start: Some(0), characters_before: 0 }).await;
        }
        self.refuse("a statement", not_utf8()).await?;
        self.sync().await
    }

    /// Runs the next statement, or ends the query.
    pub(super) async fn continue_query(&mut self, rest: RestOfQuery) -> Result<(), Ended> {
        let RestOfQuery { sql, start, characters_before } = rest;
        let Some(start) = start.filter(|_| self.link.replies.failure.is_none()) else { return self.sync().await };
        let (statement, length) = sql::first_statement(&sql[start..]);
        let end = start + length;
        let has_more = sql::has_statement(&sql[end..]);
        self.query = Some(RestOfQuery {
            start: has_more.then_some(end),
            characters_before: characters_before + sql[start..end].chars().count(),
            sql,
        });
        let call = Call {
            bound: Bound::once(statement, Vec::new(), Bytes::from_static(NO_ARGUMENTS)),
            portal: Bytes::new(),
            max_rows: 0,
            rest_of_query: self.query.clone(),
        };
        self.execute(call, Source::Simple { characters_before, is_one_of_several: has_more || start > 0 }).await
    }
}
