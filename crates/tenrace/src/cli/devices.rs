//! `tenrace devices`

use std::path::PathBuf;

use clap::Args;
use tenrace_tensor::Result;

#[derive(Args)]
#[command(after_help = "Examples:
  tenrace devices
  tenrace devices ./pjrt_plugin.so")]
pub struct Devices {
    /// PJRT plugins to ask, besides those that pip has installed
    plugins: Vec<PathBuf>,
}

impl Devices {
    pub fn execute(self) -> Result<Vec<String>> {
        let cores = tenrace_platform::cores();
        let (mut lines, mut has_gpu) = (vec![format!("cpu  {}, {cores} cores", std::env::consts::ARCH)], false);
        for path in tenrace_device::pjrt::installed_plugins(None).into_iter().chain(self.plugins) {
            let is_gpu = tenrace_device::pjrt::is_cuda(&path) && !std::mem::replace(&mut has_gpu, true);
            let name = if is_gpu { "gpu".to_owned() } else { format!("pjrt:{}", path.display()) };
            match tenrace_device::pjrt::client(&path) {
                Ok(client) => lines.extend(client.kinds.iter().enumerate().map(|(number, kind)| {
                    format!(
                        "{name}:{number}  {kind} ({}, PJRT {}.{})",
                        client.platform, client.version.0, client.version.1
                    )
                })),
                Err(error) => lines.push(format!("not usable: {error}")),
            }
        }
        lines.extend((!has_gpu).then(|| tenrace_device::pjrt::INSTALL.to_owned()));
        Ok(lines)
    }
}
