//! Passwords in URLs, which no message may show, wherever they were typed.

/// The `user:password` of a URL, or the `pass=` of a socket's.
pub fn find(text: &str) -> Option<&str> {
    let (_scheme, rest) = text.split_once(":/")?;
    let userinfo = rest.rsplit_once('@').map(|(login, _)| login.trim_start_matches('/'));
    let parameter = || rest.split(['?', '&']).find(|parameter| parameter.starts_with("pass="));
    userinfo.filter(|login| login.contains(':')).or_else(parameter)
}

/// `message`, without the login of any argument that it quotes.
pub fn hide(message: String) -> String {
    std::env::args_os().fold(message, |message, argument| match find(&argument.to_string_lossy()) {
        Some(login) => message.replace(login, "***"),
        None => message,
    })
}
