//! The SVG image and the HTML page.

use undaunted_sim::{Comparison, Scenario, Simulation};

use crate::{no_retry, scenario};

fn comparison(title: &str, scenario: &Scenario) -> Comparison {
    let simulation = Simulation::new(scenario).unwrap();
    let mut comparison = Comparison::new(title, &simulation);
    comparison.add(title, simulation.run(&no_retry()).unwrap());
    comparison
}

#[test]
fn names_stay_text_and_the_page_needs_nothing_else() {
    let page = comparison("<script>&", &scenario(&["calls = 1"])).to_html();
    assert_eq!(page.matches("&lt;script&gt;&amp;").count(), 5, "{page}");
    for outside in ["<script", "src=", "href=", "url("] {
        assert!(!page.contains(outside), "{outside}");
    }
}

#[test]
fn a_long_run_makes_no_larger_a_chart() {
    let size = |count| comparison("", &scenario(&["rate = 0.1", count])).to_svg().len();
    assert!(size("count_until = '3h'") < 2 * size("count_until = '6m'"));
}
