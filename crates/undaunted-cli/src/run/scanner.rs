//! Looks for the output patterns, line by line, as output flows.

use regex::bytes::Regex;

/// A longer line is searched in pieces, to keep memory flat.
const LONGEST_LINE: usize = 1 << 20;
/// How much the pieces overlap, so that a match on the seam is found.
const OVERLAP: usize = 4 << 10;

/// Searches one stream for one pattern.
pub struct Scanner {
    pattern: Regex,
    unfinished_line: Vec<u8>,
    found: bool,
}

impl Scanner {
    pub fn new(pattern: &Regex) -> Self {
        Self { pattern: pattern.clone(), unfinished_line: Vec::new(), found: false }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            if self.found {
                return;
            }
            self.unfinished_line.extend_from_slice(piece);
            let len = self.unfinished_line.len();
            if piece.ends_with(b"\n") {
                self.found = self.line_matches();
                self.unfinished_line.clear();
            } else if len > LONGEST_LINE {
                self.found = self.line_matches();
                self.unfinished_line.drain(..len - OVERLAP);
            }
        }
    }

    /// Whether any line matched, the last one counting even with no newline.
    pub fn found(&self) -> bool {
        self.found || (!self.unfinished_line.is_empty() && self.line_matches())
    }

    fn line_matches(&self) -> bool {
        let line = self.unfinished_line.strip_suffix(b"\n").unwrap_or(&self.unfinished_line);
        self.pattern.is_match(line.strip_suffix(b"\r").unwrap_or(line))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn finds(pattern: &str, text: &[u8], chunk: usize) -> bool {
        let mut scanner = Scanner::new(&Regex::new(pattern).unwrap());
        text.chunks(chunk).for_each(|bytes| scanner.feed(bytes));
        assert!(scanner.unfinished_line.len() <= LONGEST_LINE);
        scanner.found()
    }

    #[test]
    fn the_result_does_not_depend_on_how_reads_split_the_text() {
        for chunk in 1..20 {
            assert!(finds("^busy$", b"\xff\nbusy\r\nend", chunk));
            assert!(finds("(?i)END$", b"\xff\nbusy\r\nend", chunk));
            assert!(!finds(r"busy\s+end", b"busy\nend\n", chunk));
            assert!(!finds("^$", b"busy\r\n", chunk));
        }
    }

    #[test]
    fn a_match_on_the_seam_of_a_huge_line_is_found() {
        let filler = vec![b'x'; LONGEST_LINE - 1];
        let text = [&filler[..], b"busy", &filler, &filler].concat();
        assert!(finds("busy", &text, LONGEST_LINE + 1));
        assert!(!finds("idle", &text, LONGEST_LINE + 1));
    }
}
