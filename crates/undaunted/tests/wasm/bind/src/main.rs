//! `bind MODULE DIRECTORY` writes Node bindings, as the far larger `wasm-bindgen` program does.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, module, directory] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: bind MODULE DIRECTORY".into());
    };
    Ok(wasm_bindgen_cli_support::Bindgen::new()
        .input_path(module)
        .nodejs(true)?
        .generate(directory)?)
}
