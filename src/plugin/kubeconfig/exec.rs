//! Running a credential plugin once. kube runs it three times for each client that it builds.

use std::{
    io::IsTerminal,
    process::{Command, Stdio},
};

use anyhow::{Context, anyhow, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;
use serde_json::json;

#[derive(Deserialize)]
struct Answer {
    status: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
}

/// Replaces the user's plugin with the credentials that it gives. A user who has a certificate needs none.
pub fn run_once(user: &mut AuthInfo) -> anyhow::Result<()> {
    let has_certificate = user.client_certificate.is_some() || user.client_certificate_data.is_some();
    let Some(plugin) = user.exec.take() else { return Ok(()) };
    if has_certificate {
        return Ok(());
    }
    let program = plugin.command.as_deref().context("the credential plugin has no command")?;
    let given = run(program, &plugin).with_context(|| format!("the credential plugin {program}"))?;
    let unless_empty = |text: Option<String>| text.filter(|text| !text.is_empty());
    let encoded = |pem| unless_empty(pem).map(|pem| BASE64_STANDARD.encode(pem));
    user.token = unless_empty(given.token).map(Into::into);
    user.client_certificate_data = encoded(given.client_certificate_data);
    user.client_key_data = encoded(given.client_key_data).map(Into::into);
    Ok(())
}

fn run(program: &str, plugin: &ExecConfig) -> anyhow::Result<Credentials> {
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let spec = json!({"interactive": is_interactive, "cluster": plugin.cluster});
    let request = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});
    let variables = plugin.env.iter().flatten().filter_map(|pair| pair.get("name").zip(pair.get("value")));

    let mut command = Command::new(program);
    command.args(plugin.args.iter().flatten()).envs(variables).env("KUBERNETES_EXEC_INFO", request.to_string());
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() }).stderr(Stdio::inherit());
    let hint = plugin.install_hint.as_ref().map(|hint| format!(". {}", hint.trim())).unwrap_or_default();
    let output = command.output().map_err(|cause| anyhow!("it cannot be run: {cause}{hint}"))?;
    ensure!(output.status.success(), "it failed with {}", output.status);
    // A parser's message would quote the output, which has secrets in it.
    let answer: Answer = serde_saphyr::from_slice(&output.stdout).ok().context("it printed no ExecCredential")?;
    Ok(answer.status)
}
