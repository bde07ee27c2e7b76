//! Room for the recursion that compiling a schema takes.

use std::thread;

use crate::SchemaError;

/// Compiling takes tens of kilobytes of stack for each nested subschema, more than the caller's
/// thread may have. Only the part that is used takes memory.
const COMPILER_STACK_BYTES: usize = 64 << 20;

/// Runs `compile`, which works on `file`, on a stack that the limits of every format fit in.
pub(crate) fn on_deep_stack<T: Send>(
    file: &str,
    compile: impl FnOnce() -> Result<T, SchemaError> + Send,
) -> Result<T, SchemaError> {
    let no_thread = |error| {
        let reason = format!("cannot start a thread to compile it: {error}");
        SchemaError::new(file, None, reason)
    };
    thread::scope(|scope| {
        let compiler = thread::Builder::new().stack_size(COMPILER_STACK_BYTES);
        let compiling = compiler.spawn_scoped(scope, compile).map_err(no_thread)?;
        compiling
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
