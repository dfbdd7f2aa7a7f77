//! What a user's own arguments for ptxas mean for ours.

use super::Error;

/// Whether an argument is this option, under its long or its short name, with or without `=VALUE`.
fn is_option(argument: &str, long: &str, short: &str) -> bool {
    let name = argument.split_once('=').map_or(argument, |(name, _)| name);
    name == long || name == short
}

/// Refuses those that would take the output away from us, or whose meaning the cache cannot see.
pub fn check(arguments: &[String]) -> Result<(), Error> {
    const REFUSED: [(&str, &str, &str); 3] = [
        ("--output-file", "-o", "Offload names the output of ptxas itself"),
        ("--gpu-name", "-arch", "the target of the link chooses the GPU"),
        ("--options-file", "-optf", "the cache cannot see into a file of options, so give each option by itself"),
    ];
    for argument in arguments {
        if let Some(&(_, _, reason)) = REFUSED.iter().find(|(long, short, _)| is_option(argument, long, short)) {
            return Err(Error::BadArgument { argument: argument.clone(), reason });
        }
    }
    Ok(())
}

/// Whether they choose how much ptxas optimises. It complains of a second level, and refuses one beside `-g`.
pub fn choose_level(arguments: &[String]) -> bool {
    arguments.iter().any(|argument| {
        matches!(argument.as_bytes(), [b'-', b'O', b'0'..=b'9'])
            || is_option(argument, "--opt-level", "-O")
            || is_option(argument, "--device-debug", "-g")
    })
}

/// Whether they limit the registers.
pub fn limit_registers(arguments: &[String]) -> bool {
    arguments.iter().any(|argument| is_option(argument, "--maxrregcount", "-maxrregcount"))
}
