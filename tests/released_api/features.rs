//! The names of the cargo features.

use std::process::Command;

use serde_json::Value as Json;

const FEATURES: [&str; 8] =
    ["burn-ndarray", "cuda", "ndarray", "nuts", "plots", "progress", "wgpu", "wgpu-unfused"];

#[test]
fn the_crate_has_every_released_feature() {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1", "--no-deps", "--offline"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Json = serde_json::from_slice(&output.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    let package = packages.iter().find(|package| package["name"] == "sumout").unwrap();
    for feature in FEATURES {
        assert!(package["features"].get(feature).is_some(), "`{feature}` is gone");
    }
}
