use std::fs;

use undaunted::{Breaker, Reason, Verdict};
use undaunted_http::{Error, ErrorKind};

use crate::responses::gzip;
use crate::server::*;
use crate::support::*;

const V1: &str = "\"v1\"";

/// Downloads over an older file, and checks that a failure leaves it and nothing else.
async fn download(server: &Server) -> Result<Vec<u8>, Error> {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("file");
    fs::write(&path, "older").unwrap();
    let result = client().get(server.url("/")).download_to(&path).await;
    let contents = fs::read(&path).unwrap();
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 1);
    match &result {
        Ok(length) => assert_eq!(*length, contents.len() as u64),
        Err(_) => assert_eq!(contents, b"older"),
    }
    result.map(|_| contents)
}

fn starts(server: &Server) -> Vec<Option<usize>> {
    server.seen().iter().map(Seen::range_start).collect()
}

#[tokio::test]
async fn progress_renews_the_allowance_and_keeps_the_circuit_closed() {
    let file = noise(1, 10_000);
    let served = file.clone();
    let server = Server::start(move |seen, _| file_reply(seen, &served, V1).cut_at(1000));
    let (progress, mut written) = (Log::new(), Vec::new());
    let log = progress.writer();
    let policy = quick().breaker(Breaker::consecutive(2, ms(60_000)));
    let request = client().get(server.url("/")).policy(policy);
    let request = request.on_progress(move |now| log((now.received(), now.total())));
    assert_eq!(request.download_into(&mut written).await.unwrap(), 10_000);
    assert!(written == file);
    let expected: Vec<_> = (0..10).map(|step| (step > 0).then_some(step * 1000)).collect();
    assert_eq!(starts(&server), expected);
    assert!(progress.items().is_sorted());
    assert_eq!(progress.items().last(), Some(&(10_000, Some(10_000))));
}

#[tokio::test]
async fn progress_renews_the_allowance_when_the_policys_timeout_ends_each_attempt() {
    let file = noise(1, 5000);
    let served = file.clone();
    let server =
        Server::start(move |seen, _| file_reply(seen, &served, V1).cut_at(1000).then(End::Hang));
    let request = client().get(server.url("/")).policy(quick().attempt_timeout(ms(250)));
    let mut written = Vec::new();
    request.download_into(&mut written).await.unwrap();
    assert!(written == file && server.count() >= 5);
}

#[tokio::test]
async fn a_resume_that_cannot_be_trusted_starts_over() {
    let (old, new) = (noise(1, 3000), noise(2, 900));
    let longer = noise(3, 4000);
    let untrusted = [
        part(&noise(2, 3000), 1000).header("etag", "\"v2\""),
        part(&old, 1000),
        part(&old, 1500).header("etag", V1),
        part(&longer, 1000).header("etag", V1),
        part(&old, 1000).header("etag", V1).header("content-encoding", "gzip"),
        part(&old, 1000).header("etag", V1).body(&old),
        status(206).header("etag", V1).body(&old[1000..]),
        status(416).header("content-range", "bytes */900"),
        ok(&old[1000..]).header("etag", V1),
        ok(&old[1000..]).header("content-range", "bytes 1000-2999/3000"),
        status(202).body("being prepared"),
        status(204),
        ok(&old[1000..2000]).header("content-range", "bytes 1000-2999/3000").header("etag", V1),
    ];
    for reply in untrusted {
        let server = Server::script([ok(&old).header("etag", V1).cut_at(1000), reply, ok(&new)]);
        assert!(download(&server).await.unwrap() == new);
        assert_eq!(starts(&server), [None, Some(1000), None]);
    }
}

#[tokio::test]
async fn a_resume_answered_200_appends_nothing() {
    for new in [noise(2, 500), Vec::new()] {
        let server = Server::script([ok(noise(1, 3000)).header("etag", V1).cut_at(1000), ok(&new)]);
        assert!(download(&server).await.unwrap() == new);
        assert_eq!(server.seen()[1].header("if-range"), Some(V1));
    }
}

#[tokio::test]
async fn a_part_that_is_called_a_200_is_still_a_part() {
    let file = noise(1, 3000);
    let rest = ok(&file[1000..]).header("content-range", "bytes 1000-2999/3000");
    let server = Server::script([ok(&file).cut_at(1000), rest].map(|r| r.header("etag", V1)));
    assert!(download(&server).await.unwrap() == file);
    assert_eq!(starts(&server), [None, Some(1000)]);
}

#[tokio::test]
async fn with_no_byte_held_the_whole_is_asked_for() {
    let whole = ok("whole").header("etag", V1);
    let server = Server::script([whole.clone().cut_at(0), whole]);
    assert_eq!(download(&server).await.unwrap(), b"whole");
    assert_eq!(starts(&server), [None, None]);
}

#[tokio::test]
async fn any_2xx_to_a_first_request_is_the_body() {
    assert_eq!(download(&Server::script([status(203).body("copy")])).await.unwrap(), b"copy");
}

#[tokio::test]
async fn a_known_length_shows_a_cut_in_a_later_answer_that_states_none() {
    let file = noise(1, 3000);
    let unframed = ok(&file).framing(Framing::UntilClose).cut_at(2000);
    let replies = [ok(&file).cut_at(1000), unframed, part(&file, 2000)];
    let server = Server::script(replies.map(|reply| reply.header("etag", V1)));
    assert!(download(&server).await.unwrap() == file);
    assert_eq!(starts(&server), [None, Some(1000), Some(2000)]);
}

#[tokio::test]
async fn another_resource_with_the_same_tag_is_not_a_continuation() {
    let (old, new) = (noise(1, 3000), noise(2, 3000));
    let served = new.clone();
    let server = Server::start(move |seen, index| match (&*seen.target, index) {
        ("/", 0) => redirect(302, "/old"),
        ("/", _) => redirect(302, "/new"),
        ("/old", 1) => ok(&old).header("etag", V1).cut_at(1000),
        ("/old", _) => status(404),
        _ => file_reply(seen, &served, V1),
    });
    assert!(download(&server).await.unwrap() == new);
}

#[tokio::test]
async fn no_classifier_can_retry_past_a_failed_write() {
    let (server, mut full) = (Server::script([ok(noise(1, 5 << 20))]), [0; 10]);
    let request = client().get(server.url("/")).classify(|_| Some(Verdict::transient()));
    let error = request.download_into(std::io::Cursor::new(&mut full[..])).await.unwrap_err();
    assert_eq!((error.kind(), server.count()), (ErrorKind::Io, 1));
}

#[tokio::test]
async fn a_206_that_starts_early_or_ends_early_is_pieced_together() {
    let file = noise(1, 3000);
    let short = status(206).header("content-range", "bytes 400-1999/3000").body(&file[400..2000]);
    let replies = [ok(&file).cut_at(1000), short, part(&file, 2000)];
    let server = Server::script(replies.map(|reply| reply.header("etag", V1)));
    assert!(download(&server).await.unwrap() == file);
    assert_eq!(starts(&server), [None, Some(1000), Some(2000)]);
}

#[tokio::test]
async fn without_a_strong_validator_nothing_is_resumed() {
    let file = noise(1, 3000);
    for first in [ok(&file), ok(&file).header("etag", "W/\"v1\"")] {
        let server = Server::script([first.cut_at(1000), ok(&file)]);
        assert!(download(&server).await.unwrap() == file);
        assert_eq!(starts(&server), [None, None]);
    }
}

#[tokio::test]
async fn an_encoded_body_is_saved_as_sent_and_not_resumed() {
    let packed = gzip(&noise(1, 3000));
    let reply = ok(&packed).header("content-encoding", "gzip").header("etag", V1);
    let server = Server::script([reply.clone().cut_at(1000), reply]);
    assert!(download(&server).await.unwrap() == packed);
    assert_eq!(starts(&server), [None, None]);
    assert_eq!(server.seen()[0].header("accept-encoding"), Some("identity"));
}

#[tokio::test]
async fn a_download_whose_bytes_all_arrived_is_finished() {
    let file = noise(1, 3000);
    // Neither answer ends its chunked framing. The first gives no total; the second does.
    let unended =
        |reply: Reply, length| reply.header("etag", V1).framing(Framing::Chunked).cut_at(length);
    let replies = [unended(ok(&file), 3000), unended(part(&file, 2999), 1).then(End::Hang)];
    let (server, mut written) = (Server::script(replies), Vec::new());
    client().get(server.url("/")).idle_timeout(ms(500)).download_into(&mut written).await.unwrap();
    assert!(written == file);
    assert_eq!(starts(&server), [None, Some(2999)]);
}

#[tokio::test]
async fn a_server_that_ignores_range_and_always_cuts_at_one_place_is_given_up_on() {
    let server = Server::script([ok(noise(1, 3000)).header("etag", V1).cut_at(1000)]);
    assert_eq!(download(&server).await.unwrap_err().reason(), Reason::Exhausted);
    assert!((3..=4).contains(&server.count()), "{}", server.count());
}

#[tokio::test]
async fn error_bodies_never_reach_the_file() {
    let file = noise(1, 3000);
    let cut = ok(&file).header("etag", V1).cut_at(1000);
    let rest = part(&file, 1000).header("etag", V1);
    let server = Server::script([cut.clone(), status(503).body("busy"), rest]);
    assert!(download(&server).await.unwrap() == file);
    let server = Server::script([cut, status(404).body("gone")]);
    assert_eq!(download(&server).await.unwrap_err().body(), b"gone");
}

#[tokio::test]
async fn a_resume_follows_a_redirect_to_another_origin() {
    let file = noise(1, 3000);
    let served = file.clone();
    let mirror = Server::start(move |seen, _| file_reply(seen, &served, V1));
    let server = Server::script([
        ok(&file).header("etag", V1).cut_at(1000),
        redirect(302, &mirror.url("/")),
    ]);
    assert!(download(&server).await.unwrap() == file);
    assert_eq!(starts(&mirror), [Some(1000)]);
}

#[tokio::test]
async fn a_link_that_lapses_is_renewed_from_the_first_url_while_that_brings_progress() {
    for (good_links, links_asked) in [(3, 3), (1, 2)] {
        let (file, mut used) = (noise(1, 3000), std::collections::HashSet::new());
        let served = file.clone();
        let store = Server::start(move |seen, _| match used.insert(seen.target.clone()) {
            true if used.len() <= good_links => file_reply(seen, &served, V1).cut_at(1000),
            _ => status(403),
        });
        let link = store.url("/?signature=");
        let api = Server::start(move |_, index| redirect(302, &format!("{link}{index}")));
        let mut written = Vec::new();
        let result = client().get(api.url("/")).bearer_auth("t").download_into(&mut written).await;
        assert_eq!(
            (result.is_ok() && written == file, api.count()),
            (good_links == 3, links_asked)
        );
        assert!(api.seen().iter().all(|seen| seen.header("authorization").is_some()));
        assert!(store.seen().iter().all(|seen| seen.header("authorization").is_none()));
    }
}

#[tokio::test]
async fn the_callers_own_range_is_left_alone() {
    let (file, mut written) = (noise(1, 3000), Vec::new());
    let reply = part(&file, 2000).header("etag", V1);
    let server = Server::script([reply.clone().cut_at(10), reply]);
    let request = client().get(server.url("/")).header("range", "bytes=2000-");
    request.download_into(&mut written).await.unwrap();
    assert!(written == file[2000..]);
    assert_eq!(starts(&server), [Some(2000); 2]);
}

#[tokio::test]
async fn a_post_is_not_repeated_for_the_rest_of_its_answer() {
    let server = Server::script([ok(noise(1, 3000)).header("etag", V1).cut_at(1000)]);
    let mut written = Vec::new();
    let error = client().post(server.url("/")).download_into(&mut written).await.unwrap_err();
    assert_eq!((server.count(), written.len(), error.may_have_applied()), (1, 0, true));
}

#[tokio::test]
async fn a_writer_gets_each_byte_once_or_an_error() {
    let (file, cut) = (noise(1, 6 << 20), 5 << 20);
    let into_writer = async |replies: [Reply; 2]| {
        let (server, mut written) = (Server::script(replies), Vec::new());
        let result = client().get(server.url("/")).download_into(&mut written).await;
        (result.map_err(|error| error.kind()), written)
    };
    let (result, written) = into_writer([ok(&file).cut_at(cut), ok(&file)]).await;
    assert!(result == Ok(6 << 20) && written == file);

    let (result, written) = into_writer([ok(&file).cut_at(1000), ok("changed early")]).await;
    assert!(result.is_ok() && written == b"changed early");

    for changed in [&noise(2, 6 << 20), &file[..1000]] {
        let (result, written) = into_writer([ok(&file).cut_at(cut), ok(changed)]).await;
        assert!(result == Err(ErrorKind::Changed) && written == file[..cut]);
    }
}

#[tokio::test]
async fn a_bad_destination_fails_before_anything_is_sent() {
    let (server, directory) = (Server::script([ok("")]), tempfile::tempdir().unwrap());
    let inside = |name| directory.path().join(name);
    for path in [inside(""), inside("missing/file"), inside("new/"), "".into()] {
        let error = client().get(server.url("/")).download_to(&path).await.unwrap_err();
        assert_eq!((error.kind(), server.count()), (ErrorKind::Io, 0), "{error}");
    }
}

#[tokio::test]
async fn a_dropped_download_leaves_no_file() {
    let server = Server::script([ok("abc").cut_at(1).then(End::Hang)]);
    let directory = tempfile::tempdir().unwrap();
    let (started, mut has_started) = tokio::sync::mpsc::unbounded_channel();
    let request = client().get(server.url("/")).on_progress(move |_| started.send(()).unwrap());
    tokio::select! {
        result = request.download_to(directory.path().join("file")) => panic!("{result:?}"),
        _ = has_started.recv() => {}
    }
    assert_eq!(fs::read_dir(&directory).unwrap().count(), 0);
}

#[cfg(unix)]
mod unix {
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::{FileTypeExt, PermissionsExt, symlink};

    use super::*;

    async fn download_to(path: impl AsRef<std::path::Path>) {
        let server = Server::script([ok("the body").cut_at(3), ok("the body")]);
        client().get(server.url("/")).download_to(path).await.unwrap();
    }

    #[tokio::test]
    async fn a_symlink_is_written_through_and_permissions_are_kept() {
        let directory = tempfile::tempdir().unwrap();
        let [link, file, plain] = ["link", "file", "plain"].map(|name| directory.path().join(name));
        let mode = |path| fs::metadata(path).unwrap().permissions().mode();
        symlink("file", &link).unwrap();
        download_to(&link).await;
        fs::write(&plain, "").unwrap();
        assert_eq!(mode(&file), mode(&plain));

        fs::write(&file, "older and longer").unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o700)).unwrap();
        download_to(&link).await;
        assert!(link.is_symlink() && fs::read(&file).unwrap() == b"the body");
        assert_eq!(mode(&file) & 0o777, 0o700);
    }

    #[tokio::test]
    async fn a_fifo_is_written_through() {
        let directory = tempfile::tempdir().unwrap();
        let fifo = directory.path().join("fifo");
        assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        let (read, ()) = tokio::join!(tokio::fs::read(&fifo), download_to(&fifo));
        assert_eq!(read.unwrap(), b"the body");
        assert!(fs::metadata(&fifo).unwrap().file_type().is_fifo());
    }

    /// A terminal of the test's own, which no mistake could replace for anyone else.
    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_device_is_written_through() {
        use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
        let terminal = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        unlockpt(&terminal).unwrap();
        download_to(ptsname(&terminal, []).unwrap().to_str().unwrap()).await;
        let mut read = [0; 8];
        std::io::Read::read_exact(&mut fs::File::from(terminal), &mut read).unwrap();
        assert_eq!(&read, b"the body");
    }

    #[tokio::test]
    async fn a_descriptors_file_is_added_to_and_not_replaced() {
        let log = tempfile::NamedTempFile::new().unwrap();
        fs::write(&log, "before, ").unwrap();
        let open = fs::File::options().append(true).open(&log).unwrap();
        download_to(format!("/dev/fd/{}", open.as_raw_fd())).await;
        assert_eq!(fs::read(&log).unwrap(), b"before, the body");
    }
}
