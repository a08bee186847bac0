fn main() {
    // Without this, a changed page would not be embedded until some source file changed.
    println!("cargo::rerun-if-changed=web");
}
