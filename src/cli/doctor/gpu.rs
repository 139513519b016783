//! CUDA, TensorRT and the engine cache, each tried as the daemon would.

use std::path::Path;
use std::sync::atomic::AtomicBool;

use evenkeel::backend::cache::Cache;
use evenkeel::backend::gpu::{Facts, Gpu};
use evenkeel::backend::tensorrt::{Builder, TensorRt};
use evenkeel::models::{Models, Net};

use super::Finding;

const SERVICE_CACHE: &str = "/var/cache/evenkeel";
const JETPACK: &str = "sudo apt install nvidia-jetpack-runtime";

pub fn findings(is_jetson: bool) -> Vec<Finding> {
    let cache = Cache::from_environment();
    let missing =
        |what: String, fix| if is_jetson { Finding::problem(what, JETPACK) } else { Finding::note(what, fix) };
    let gpu = Gpu::open(&cache);
    let mut findings = vec![match &gpu {
        Ok(gpu) => Finding::good(format!("CUDA: {}", gpu.facts())),
        Err(error) => missing(format!("CUDA: {error}; the CPU does the work"), None),
    }];
    let tensorrt = TensorRt::find();
    findings.push(match &tensorrt {
        Ok(tensorrt) => Finding::good(tensorrt.to_string()),
        Err(error) => missing(format!("TensorRT: {error}"), gpu.is_ok().then_some("make shims")),
    });
    let (Ok(gpu), Ok(tensorrt)) = (gpu, tensorrt) else {
        findings.push(Finding::note("engine cache: unused without CUDA and TensorRT", None));
        return findings;
    };
    findings.push(match cache.writable() {
        Ok(folder) => engines(tensorrt, gpu.facts(), folder, "evenkeel prepare"),
        Err(error) => Finding::problem(format!("engine cache: {error}"), "export CACHE_DIRECTORY=$(mktemp -d)"),
    });
    let service = Path::new(SERVICE_CACHE);
    if service.exists() && cache.writable().ok().and_then(|own| own.canonicalize().ok()).as_deref() != Some(service) {
        findings.push(match service.read_dir() {
            Ok(_) => engines(tensorrt, gpu.facts(), service, "sudo -u evenkeel evenkeel prepare"),
            Err(error) => {
                Finding::note(format!("the service's engine cache: {error}"), Some("sudo -u evenkeel evenkeel doctor"))
            }
        });
    }
    findings
}

/// Whether the cache holds the engines for this very GPU and TensorRT. Nothing is built or written.
fn engines(tensorrt: TensorRt, facts: &Facts, folder: &Path, fix: &str) -> Finding {
    let (models, cache, cancel) = (&Models::default(), &Cache::new(folder), &AtomicBool::new(true));
    let has_all = |&target: &_| {
        let builder = Builder { tensorrt, target, models, cache, cancel };
        Net::ALL.into_iter().all(|net| builder.plan(net, facts, |_| Ok(())).is_ok())
    };
    if tensorrt.targets().iter().any(has_all) {
        return Finding::good(format!("engine cache: {} has the engines", folder.display()));
    }
    let cost = "so the networks run on the CPU for the first minutes";
    Finding::note(format!("engine cache: {} lacks the engines, {cost}", folder.display()), Some(fix))
}
