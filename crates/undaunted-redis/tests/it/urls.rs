use undaunted_redis::Store;

#[test]
fn a_url_is_read_as_people_type_it() {
    for url in [
        "redis://cache",
        "REDIS://cache:6379/",
        "valkey://:hunter2@cache/3",
        "redis://app:hunter2@x@cache",
        "\u{feff} redis://app:hunter2%2F@cache\r\n",
    ] {
        let store = Store::new(url).unwrap();
        assert_eq!(store.to_string(), "cache:6379");
        assert!(!format!("{store:?}").contains("hunter2"));
    }
}

#[test]
fn a_bad_url_is_refused_without_its_password() {
    for url in [
        "",
        "cache:6379",
        "http://app:hunter2@cache",
        "redis://app:hunter2@",
        "redis://app:hunter2@cache:port",
        "redis://app:hunter2@cache/first",
        "redis://app:hunter2/x@cache",
        "redis://hunter2:12#x@cache",
        "redis://hunter2:12?x@cache",
    ] {
        let error = Store::new(url).unwrap_err();
        assert!(error.to_string().starts_with("bad Redis URL: "), "{error}");
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}
