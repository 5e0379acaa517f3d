//! The stored format, which docs/circuits.md specifies. Every later release must read version 1.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use undaunted::stored::{Pause, Phase, StoredCircuit};

const VERSION: u64 = 1;
/// A record has about 120 bytes.
pub const LARGEST: usize = 64 << 10;

#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u64,
    #[serde(flatten)]
    state: State,
    latest_pass: u64,
    counted_from: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "snake_case")]
enum State {
    Closed { failures: u32 },
    Held,
    Open(Span),
    ProbeDue,
    Probing(Span),
}

#[derive(Serialize, Deserialize)]
struct Span {
    since_ms: u64,
    for_ms: u64,
}

/// Why stored bytes are no circuit, as the rest of a sentence that starts with their place.
#[derive(Debug)]
pub enum Unreadable {
    Damaged(String),
    Newer(u64),
}

pub fn encode(circuit: StoredCircuit) -> Vec<u8> {
    let millis = |time: Duration| time.as_millis().try_into().unwrap_or(u64::MAX);
    let span = |pause: Pause| Span { since_ms: millis(pause.since), for_ms: millis(pause.length) };
    let StoredCircuit { phase, latest_pass, counted_from } = circuit;
    let state = match phase {
        Phase::Closed { failures } => State::Closed { failures },
        Phase::Held => State::Held,
        Phase::Open(pause) => State::Open(span(pause)),
        Phase::ProbeDue => State::ProbeDue,
        Phase::Probing(pause) => State::Probing(span(pause)),
    };
    let record = Record { version: VERSION, state, latest_pass, counted_from };
    let mut line = serde_json::to_vec(&record).expect("a record has only numbers and fixed keys");
    line.push(b'\n');
    line
}

pub fn decode(bytes: &[u8]) -> Result<StoredCircuit, Unreadable> {
    if bytes.len() > LARGEST {
        return Err(Unreadable::Damaged(format!("it is over {LARGEST} bytes")));
    }
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let damaged = |error: serde_json::Error| Unreadable::Damaged(error.to_string());
    // The version comes first, since a later format may change everything else.
    match serde_json::from_slice::<Header>(bytes).map_err(damaged)?.version {
        0 => return Err(Unreadable::Damaged("there is no version 0".into())),
        VERSION => {}
        newer => return Err(Unreadable::Newer(newer)),
    }
    let Record { state, latest_pass, counted_from, .. } =
        serde_json::from_slice(bytes).map_err(damaged)?;
    let pause = |span: Span| Pause {
        since: Duration::from_millis(span.since_ms),
        length: Duration::from_millis(span.for_ms),
    };
    let phase = match state {
        State::Closed { failures } => Phase::Closed { failures },
        State::Held => Phase::Held,
        State::Open(span) => Phase::Open(pause(span)),
        State::ProbeDue => Phase::ProbeDue,
        State::Probing(span) => Phase::Probing(pause(span)),
    };
    Ok(StoredCircuit { phase, latest_pass, counted_from })
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Damaged(cause) => write!(f, "is damaged ({cause}); repair it"),
            Self::Newer(version) => write!(
                f,
                "is from a newer undaunted (format version {version}; this one reads {VERSION}); \
                 upgrade"
            ),
        }?;
        f.write_str(", or discard it with `undaunted circuit reset`")
    }
}

#[test]
fn version_1_is_read_and_written_as_it_was_released() {
    let pause =
        Pause { since: Duration::from_millis(1_767_225_600_250), length: Duration::from_secs(60) };
    for (file, phase, latest_pass, counted_from) in [
        ("closed", Phase::Closed { failures: 3 }, 4, 4),
        ("held", Phase::Held, 5, 5),
        ("open", Phase::Open(pause), 1, 1),
        ("probe-due", Phase::ProbeDue, 3, 1),
        ("probing", Phase::Probing(pause), 3, 1),
    ] {
        let root = env!("CARGO_MANIFEST_DIR");
        let path = format!("{root}/tests/fixtures/circuits-v1/circuit-{file}.json");
        let bytes = std::fs::read(path).unwrap();
        let circuit = StoredCircuit { phase, latest_pass, counted_from };
        assert_eq!(decode(&bytes).unwrap(), circuit);
        assert_eq!(encode(circuit).trim_ascii_end(), bytes.trim_ascii_end());
    }
}
