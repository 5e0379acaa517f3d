//! One view of the many types that Rust programs use as errors.

use std::error::Error;
use std::fmt;
use std::ops::DerefMut;

/// A type that an operation may fail with.
///
/// It covers every [`std::error::Error`], `anyhow::Error`, boxed errors, strings,
/// integers and `()`. The compiler infers `Marker`, which only keeps those apart.
/// Any other type that is `Debug` joins with an empty impl:
///
/// ```
/// #[derive(Debug)]
/// struct Jammed;
/// impl undaunted::Cause for Jammed {}
///
/// let error = undaunted::retry_blocking(|| Err::<(), _>(Jammed)).when(|_| false).call();
/// assert!(error.unwrap_err().to_string().ends_with("Jammed"));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the error of a retried operation",
    note = "implement `std::error::Error` for it, or derive `Debug` and add `impl undaunted::Cause for {Self} {{}}`"
)]
pub trait Cause<Marker = ()>: fmt::Debug {
    #[doc(hidden)]
    fn view(&self) -> View<'_>
    where
        Self: Sized,
    {
        View::Debug(self)
    }
}

pub enum View<'a> {
    Error(&'a (dyn Error + 'static)),
    Text(&'a str),
    Debug(&'a dyn fmt::Debug),
}

/// Kept beside an error, so that printing it needs no bound and no marker.
pub(crate) type Viewer<E> = fn(&E) -> View<'_>;

impl fmt::Display for View<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(error) => write!(f, "{error}"),
            Self::Text(text) => f.write_str(text),
            Self::Debug(value) => write!(f, "{value:?}"),
        }
    }
}

pub struct Standard;
pub struct Boxed;
pub struct BoxedLocal;

impl<E: Error + 'static> Cause<Standard> for E {
    fn view(&self) -> View<'_> {
        View::Error(self)
    }
}

// `DerefMut` and not `Deref`: `Arc<dyn Error>` is an `Error` itself and would match twice.
impl<E: DerefMut<Target = dyn Error + Send + Sync> + fmt::Debug> Cause<Boxed> for E {
    fn view(&self) -> View<'_> {
        View::Error(&**self)
    }
}

impl Cause<BoxedLocal> for Box<dyn Error> {
    fn view(&self) -> View<'_> {
        View::Error(&**self)
    }
}

impl Cause for String {
    fn view(&self) -> View<'_> {
        View::Text(self)
    }
}

impl Cause for &str {
    fn view(&self) -> View<'_> {
        View::Text(self)
    }
}

macro_rules! shown_by_debug {
    ($($type:ty),*) => { $(impl Cause for $type {})* };
}
shown_by_debug!((), u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);
