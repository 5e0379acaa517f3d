//! A comparison as one web page.

use html_escape::encode_text;

use crate::Comparison;

impl Comparison {
    /// A self-contained HTML page with the table, the charts and the scenario's settings.
    pub fn to_html(&self) -> String {
        let row = |(index, cells): (usize, &Vec<String>)| {
            let tag = if index == 0 { "th" } else { "td" };
            let cell = |text| format!("<{tag}>{}</{tag}>", encode_text(text));
            format!("<tr>{}</tr>\n", cells.iter().map(cell).collect::<String>())
        };
        format!(
            include_str!("page.html"),
            title = encode_text(&self.title),
            traffic = self.traffic(),
            rows = self.rows().iter().enumerate().map(row).collect::<String>(),
            chart = self.to_svg(),
            settings = encode_text(&self.scenario.to_toml()),
        )
    }
}
