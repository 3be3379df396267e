//! Real compilers take every kernel that earlier runs have left in the folder of [`SOURCES`].

use std::path::PathBuf;

use crate::driver::Outcome;
use crate::parallel::on_all_cores;
use crate::source::SOURCES;

/// Checks the sources whose names have this `ending`, so many `at_once`.
fn check_all(ending: &str, at_once: usize, check: fn(&[String]) -> Outcome) {
    let folder = std::env::var_os(SOURCES).expect("a folder of kernels is named");
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let paths: Vec<PathBuf> = paths.filter(|path| path.extension().unwrap() == ending).collect();
    assert!(!paths.is_empty());
    println!("{} kernels end in .{ending}", paths.len());
    let check_files = |paths: &[PathBuf]| {
        let sources = paths.iter().map(|path| std::fs::read_to_string(path).unwrap());
        check(&Vec::from_iter(sources)).map_err(|cause| format!("{paths:?}: {cause}"))
    };
    on_all_cores(paths.chunks(at_once).collect(), check_files)
        .unwrap_or_else(|cause| panic!("{cause}"));
}

#[cfg(feature = "cuda")]
mod nvrtc {
    use super::*;
    use crate::cuda::compile::{compile, options};

    /// Starting NVRTC takes longer than most kernels do, so several share one source.
    fn check(sources: &[String]) -> Outcome {
        let apart = |(at, source)| {
            format!("#define sumout sumout{at}\nnamespace k{at} {{{source}}}\n#undef sumout\n")
        };
        let source: String = sources.iter().enumerate().map(apart).collect();
        for architecture in [80, 90] {
            let mut options = options(architecture);
            if std::env::var_os("SUMOUT_OPTIMISE").is_none() {
                options.push("--Ofast-compile=max".into());
            }
            assert!(compile(&source, &options)?.starts_with(b"\x7fELF"));
        }
        Ok(())
    }

    #[test]
    #[ignore = "needs NVRTC, and a folder of kernels"]
    fn every_kernel_compiles_for_ampere_and_hopper() {
        assert!(check(&["__global__ void sumout() { unknown(); }".into()]).is_err());
        check_all("cu", 32, check);
    }
}

#[cfg(feature = "wgpu")]
mod shaders {
    use naga::back::{hlsl, msl};
    use naga::valid::{Capabilities, ValidationFlags, Validator};

    use super::*;

    /// The lower of each limit of Metal and of DirectX 12.
    const MOST_THREADS: u32 = 1024;
    const MOST_SHARED_BYTES: u32 = 32 << 10;
    const MOST_BUFFERS: usize = 30;

    fn check(source: &str) -> Outcome {
        let module =
            naga::front::wgsl::parse_str(source).map_err(|error| error.emit_to_string(source))?;
        let info = Validator::new(ValidationFlags::all(), Capabilities::SUBGROUP)
            .subgroup_stages(naga::valid::ShaderStages::COMPUTE)
            .subgroup_operations(naga::valid::SubgroupOperationSet::all())
            .validate(&module)
            .map_err(|error| error.emit_to_string(source))?;

        let globals = || module.global_variables.iter().map(|(_, own)| own);
        let shared = globals().filter(|own| own.space == naga::AddressSpace::WorkGroup);
        let shared_bytes: u32 =
            shared.map(|own| module.types[own.ty].inner.size(module.to_ctx())).sum();
        let buffers = globals().filter(|own| own.binding.is_some()).count();
        let threads: u32 = module.entry_points[0].workgroup_size.iter().product();
        if shared_bytes > MOST_SHARED_BYTES || buffers > MOST_BUFFERS || threads > MOST_THREADS {
            return Err(format!(
                "{shared_bytes} shared bytes, {buffers} buffers, {threads} threads"
            ));
        }

        let for_metal = msl::Options { lang_version: (2, 4), ..Default::default() };
        let (_, written) = msl::write_string(&module, &info, &for_metal, &Default::default())
            .map_err(|error| error.to_string())?;
        written.entry_point_names[0].clone().map_err(|error| error.to_string())?;
        let for_directx =
            hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() };
        let written = hlsl::Writer::new(String::new(), &for_directx, &Default::default())
            .write(&module, &info, None)
            .map_err(|error| error.to_string())?;
        written.entry_point_names[0].clone().map(drop).map_err(|error| error.to_string())
    }

    #[test]
    fn a_kernel_past_a_limit_or_with_a_mistake_is_noticed() {
        let kernel = |cells: usize, value: &str| {
            check(&format!(
                "var<workgroup> a: array<u32, {cells}>;
                 @compute @workgroup_size(64) fn sumout() {{ a[0] = {value}; }}"
            ))
        };
        assert_eq!(kernel(8192, "1u"), Ok(()));
        assert!(kernel(8193, "1u").unwrap_err().contains("32772 shared bytes"));
        assert!(kernel(1, "1.5f").is_err());
    }

    #[test]
    #[ignore = "needs a folder of kernels"]
    fn every_kernel_is_valid_and_can_be_written_for_metal_and_directx() {
        check_all("wgsl", 1, |sources| check(&sources[0]));
    }
}
