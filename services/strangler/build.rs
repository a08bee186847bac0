fn main() {
    // Without this, a new migration would not be embedded until some source file changed.
    println!("cargo::rerun-if-changed=../../migrations/strangler");
}
