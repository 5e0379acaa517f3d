//! One connection of a fleet's member: reports go out, and rulings come in.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, ProtocolVersion, PushInfo, PushKind};
use redis::{RedisError, RedisResult, Script, Value};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use undaunted::fleet::{Checkpoint, Log, Member};

use crate::{Error, Store};

/// An idle connection is tested this often, so that one that died in silence is replaced.
const HEARTBEAT: Duration = Duration::from_secs(30);

static APPEND: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("append.lua")));
static COMMIT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("commit.lua")));

pub(super) struct Session {
    store: Store,
    key: String,
    channel: String,
    member: Arc<Member>,
    connection: MultiplexedConnection,
    lost: UnboundedReceiver<()>,
}

impl Session {
    /// Connects to the node that holds `key`, since only that one counts its listeners.
    pub(super) async fn open(
        store: &Store,
        key: &str,
        member: &Arc<Member>,
    ) -> Result<Self, Error> {
        let mut session = Self::connect(store.clone(), key, member).await?;
        let mut greeted = session.greet().await;
        if let Some(owner) = greeted.as_ref().err().and_then(|cause| store.redirected(cause)) {
            session = Self::connect(owner, key, member).await?;
            greeted = session.greet().await;
        }
        greeted.map_err(|cause| Error::command(&session.store, &cause))?;
        Ok(session)
    }

    async fn connect(mut store: Store, key: &str, member: &Arc<Member>) -> Result<Self, Error> {
        // RESP3 lets one connection both listen and send commands.
        let login = store.server.redis_settings().clone().set_protocol(ProtocolVersion::RESP3);
        // All databases share one set of channels.
        let channel = format!("{key}:{}", login.db());
        let tcp = store.server.tcp_settings().clone().set_nodelay(true);
        store.server = store.server.set_redis_settings(login).set_tcp_settings(tcp);

        let (tell_lost, lost) = unbounded_channel();
        let listener = Arc::clone(member);
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(store.timeout))
            .set_response_timeout(Some(store.timeout))
            .set_push_sender(move |push: PushInfo| {
                match (push.kind, &*push.data) {
                    (PushKind::Message, [_, Value::BulkString(ruling)]) => listener.hear(ruling),
                    (PushKind::Disconnection, _) => return tell_lost.send(()),
                    _ => {}
                }
                Ok(())
            });
        let connection =
            store.client()?.get_multiplexed_async_connection_with_config(&config).await;
        let connection = connection.map_err(|cause| Error::handshake(&store, &cause))?;
        Ok(Self { store, key: key.into(), channel, member: Arc::clone(member), connection, lost })
    }

    /// Writes at once, so that a replica or a missing permission shows before an outage does.
    async fn greet(&mut self) -> RedisResult<()> {
        self.append(&[]).await?;
        self.connection.subscribe(&self.channel).await
    }

    /// Runs until the breaker is dropped or the connection fails.
    pub(super) async fn serve(mut self) -> Result<(), Error> {
        self.pass_reports().await.map_err(|cause| Error::command(&self.store, &cause))
    }

    async fn pass_reports(&mut self) -> RedisResult<()> {
        loop {
            let report = tokio::select! {
                report = self.member.report() => report,
                () = tokio::time::sleep(HEARTBEAT) => {
                    // Unlike PING, it also notices when a cluster has moved the key.
                    redis::cmd("EXISTS").arg(&self.key).exec_async(&mut self.connection).await?;
                    continue;
                }
                _ = self.lost.recv() => {
                    return Err(RedisError::from(std::io::Error::other("the connection was lost")));
                }
            };
            let Some(report) = report else { return Ok(()) };
            if let Some(checkpoint) = self.append(&report).await?.review() {
                self.commit(checkpoint).await?;
            }
        }
    }

    async fn append(&mut self, report: &[u8]) -> RedisResult<Log> {
        let mut script = APPEND.key(&self.key);
        script.arg(&self.channel).arg(report).arg(Log::MAX_SIZE);
        let (folded, state, entries) = script.invoke_async(&mut self.connection).await?;
        Ok(Log { folded, state, entries })
    }

    async fn commit(&mut self, checkpoint: Checkpoint) -> RedisResult<()> {
        let Checkpoint { folded, state, ruling, expires_ms } = checkpoint;
        let mut script = COMMIT.key(&self.key);
        script.arg(&self.channel).arg(Log::ENTRY_SIZE);
        script.arg(folded).arg(state).arg(ruling.unwrap_or_default()).arg(expires_ms);
        script.invoke_async(&mut self.connection).await
    }
}
