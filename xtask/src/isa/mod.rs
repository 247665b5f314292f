pub fn run(_options: &[String]) -> anyhow::Result<()> {
    crate::write_generated("", b"", true)
}
