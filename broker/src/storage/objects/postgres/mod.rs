//! Objects as the rows of one PostgreSQL table, whose primary key lets a name be created once.

mod tls;

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use futures_util::TryFutureExt;
use percent_encoding::percent_decode_str;
use tokio::sync::Mutex;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Row, Statement};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::{Objects, patiently, size_of_read};

/// What a listing or a deletion is taken to move.
const BULK_BYTES: u64 = 16 << 20;

/// The lock keeps brokers that start together from both creating the table. `EXTERNAL` stores
/// bytes uncompressed, so that part of a value can be read without the rest.
const SET_UP: &str = r#"
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off';
    SET default_transaction_isolation = 'read committed';
    DO $$ BEGIN
        IF to_regclass('lake_objects') IS NULL THEN
            PERFORM pg_advisory_xact_lock(hashtext('lake_objects'));
            CREATE TABLE IF NOT EXISTS lake_objects (
                name text COLLATE "C" PRIMARY KEY,
                bytes bytea NOT NULL
            );
            ALTER TABLE lake_objects ALTER bytes SET STORAGE EXTERNAL;
        END IF;
    END $$"#;

/// A `postgres://` URL that has been read.
#[derive(Clone)]
pub(crate) struct PostgresUrl {
    config: tokio_postgres::Config,
    tls: MakeRustlsConnect,
    /// Without the user, the password or the parameters.
    shown: String,
}

pub(crate) struct Postgres {
    url: PostgresUrl,
    /// Each is made when it is first needed, and again after a failure.
    connections: Vec<Mutex<Option<Arc<Connection>>>>,
    turn: AtomicUsize,
}

struct Connection {
    client: Client,
    create: Statement,
    get: Statement,
    list: Statement,
    delete: Statement,
    _driver: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

impl PostgresUrl {
    pub(crate) fn parse(url: &str) -> Result<Self, String> {
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        // The driver takes the first `@` anywhere for the end of the password.
        let query = query.replace('@', "%40");
        // These two are libpq's, and the driver leaves them to us.
        let (mut kept, mut verifies, mut roots) = (Vec::new(), false, None);
        for pair in query.split_terminator('&') {
            match pair.split_once('=') {
                Some(("sslrootcert", path)) => {
                    roots = Some(percent_decode_str(path).decode_utf8_lossy())
                }
                Some(("sslmode", "verify-ca" | "verify-full")) => {
                    verifies = true;
                    kept.push("sslmode=require");
                }
                Some((name, _))
                    if format!("postgres://?{pair}")
                        .parse::<tokio_postgres::Config>()
                        .is_err() =>
                {
                    return Err(format!(
                        "the URL's parameter {name} is unknown, or does not take that value"
                    ));
                }
                _ => kept.push(pair),
            }
        }
        let config = format!("{base}?{}", kept.join("&")).parse::<tokio_postgres::Config>();
        // The driver's own message may quote part of the password.
        let mut config = config.map_err(|_| {
            "it is not of the form postgres://USER:PASSWORD@HOST:PORT/DATABASE?NAME=VALUE; \
             percent-encode any @ : / ? or % in the password"
        })?;
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        let place = base.rsplit(['@']).next().unwrap_or(base);
        Ok(Self {
            config,
            tls: tls::connector(verifies, roots.as_deref())?,
            shown: format!(
                "postgres://{}",
                place.split_once("://").map_or(place, |(_, rest)| rest)
            ),
        })
    }
}

impl Postgres {
    pub(crate) fn new(url: PostgresUrl, connections: usize) -> Self {
        Self {
            url,
            connections: (0..connections).map(|_| Mutex::default()).collect(),
            turn: AtomicUsize::new(0),
        }
    }

    /// Queries on one connection are pipelined.
    async fn query(
        &self,
        size_bytes: u64,
        statement: fn(&Connection) -> &Statement,
        parameters: &[&(dyn ToSql + Sync)],
    ) -> io::Result<Vec<Row>> {
        let turn = self.turn.fetch_add(1, Ordering::Relaxed);
        let slot = &self.connections[turn % self.connections.len()];
        let connection = patiently(0, async {
            let mut slot = slot.lock().await;
            Ok(
                match slot.as_ref().filter(|open| !open.client.is_closed()) {
                    Some(open) => open.clone(),
                    None => slot
                        .insert(Connection::open(&self.url).await.map_err(failed)?.into())
                        .clone(),
                },
            )
        })
        .await?;
        let rows = connection.client.query(statement(&connection), parameters);
        let rows = patiently(size_bytes, rows.map_err(failed)).await;
        if rows.is_err() {
            slot.lock()
                .await
                .take_if(|open| Arc::ptr_eq(open, &connection));
        }
        rows
    }
}

impl Connection {
    async fn open(url: &PostgresUrl) -> Result<Self, tokio_postgres::Error> {
        let (client, driver) = url.config.connect(url.tls.clone()).await?;
        let _driver = AbortOnDropHandle::new(tokio::spawn(driver));
        client.batch_execute(SET_UP).await?;
        let (create, get, list, delete) = tokio::try_join!(
            client.prepare("INSERT INTO lake_objects VALUES ($1, $2) ON CONFLICT DO NOTHING RETURNING 1"),
            client.prepare("SELECT substring(bytes FROM $2::int + 1 FOR $3::int) FROM lake_objects WHERE name = $1"),
            // `0` is the character after `/`.
            client.prepare("SELECT name, length(bytes) FROM lake_objects WHERE name > $1 || '/' AND name < $1 || '0'"),
            client.prepare("DELETE FROM lake_objects WHERE name = ANY($1)"),
        )?;
        Ok(Self {
            client,
            create,
            get,
            list,
            delete,
            _driver,
        })
    }
}

#[async_trait]
impl Objects for Postgres {
    async fn create(&self, name: &str, bytes: Bytes) -> io::Result<bool> {
        let rows = self
            .query(
                bytes.len() as u64,
                |with| &with.create,
                &[&name, &&bytes[..]],
            )
            .await?;
        Ok(!rows.is_empty())
    }

    async fn get(&self, name: &str, range: Option<Range<u64>>) -> io::Result<Option<Bytes>> {
        let size_bytes = size_of_read(range.as_ref());
        // No value is larger.
        let range = range.unwrap_or(0..1 << 30);
        let (start, length) = (range.start as i32, (range.end - range.start) as i32);
        let rows = self
            .query(size_bytes, |with| &with.get, &[&name, &start, &length])
            .await?;
        Ok(rows.first().map(|row| Bytes::copy_from_slice(row.get(0))))
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<(String, u64)>> {
        let rows = self
            .query(BULK_BYTES, |with| &with.list, &[&folder])
            .await?;
        Ok(rows
            .iter()
            .map(|row| (row.get(0), row.get::<_, i32>(1) as u64))
            .collect())
    }

    async fn delete(&self, names: Vec<String>) -> io::Result<()> {
        self.query(BULK_BYTES, |with| &with.delete, &[&names])
            .await
            .map(drop)
    }

    fn is_metered(&self) -> bool {
        false
    }

    fn describe(&self) -> &str {
        &self.url.shown
    }
}

fn failed(error: tokio_postgres::Error) -> io::Error {
    io::Error::other(
        match (error.as_db_error(), std::error::Error::source(&error)) {
            (Some(refusal), _) => refusal.message().to_owned(),
            (None, Some(cause)) => format!("{error}: {cause}"),
            (None, None) => error.to_string(),
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn password_is_never_shown() {
        for url in [
            "postgres://ana:secret@db:5432/lake",
            "postgresql://ana:se%3Fcret@db:5432/lake?sslmode=require",
            "postgres://db:5432/lake?user=ana@db&password=secret",
        ] {
            assert_eq!(
                PostgresUrl::parse(url).unwrap().shown,
                "postgres://db:5432/lake"
            );
        }
        for url in [
            "postgres://ana:secret@db:x/lake",
            "postgres://ana:a@secret?x@db/lake",
            "postgres://ana:a@secret@db/lake",
        ] {
            let said = PostgresUrl::parse(url).map_or_else(|reason| reason, |url| url.shown);
            assert!(!said.contains("secret"), "{said}");
        }
    }
}
