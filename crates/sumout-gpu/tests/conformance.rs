//! The conformance suite on wgpu and on CUDA. For wgpu, Mesa's lavapipe is enough.

macro_rules! suite {
    ($device:ident, $needs:literal, $makers:expr) => {
        suite!(@ $device, $needs, $makers;
            unary_functions edges lengths updates vector_lookups maxima_of_sums products
            thin_products epilogues streamed_sums affine_recurrences
            wide_recurrence factorisations factorisations_in_a_scan calls calls_in_a_scan);
    };
    (@ $device:ident, $needs:literal, $makers:expr; $($case:ident)*) => {
        mod $device {
            use sumout_ir::Precision;
            use sumout_testing::conformance::{self, Make};

            fn each(cases: impl Fn(Make)) {
                let makers: &[Make] = $makers;
                for &make in makers {
                    cases(make);
                }
            }

            $(
                #[test]
                #[ignore = $needs]
                fn $case() {
                    each(conformance::$case);
                }
            )*

            #[test]
            #[ignore = $needs]
            fn random_programs() {
                let seeds = std::env::var("SEEDS").map_or(25, |seeds| seeds.parse().unwrap());
                each(|make| conformance::random_programs(make, 1..seeds));
            }
        }
    };
}

#[cfg(feature = "wgpu")]
suite!(
    wgpu,
    "needs a Vulkan, Metal or DirectX 12 device",
    &[&|| sumout_gpu::wgpu(Precision::F32).unwrap()]
);
#[cfg(feature = "cuda")]
fn nvidia_gpu(precision: sumout_ir::Precision) -> Box<dyn sumout_plan::Executor> {
    let device = std::env::var("SUMOUT_TEST_DEVICE").unwrap_or_default();
    let number = device.strip_prefix("cuda:").map_or(0, |number| number.parse().unwrap());
    sumout_gpu::cuda(number, precision).unwrap()
}

#[cfg(feature = "cuda")]
suite!(
    cuda,
    "needs an NVIDIA GPU",
    &[&|| super::nvidia_gpu(Precision::F32), &|| super::nvidia_gpu(Precision::F64)]
);
