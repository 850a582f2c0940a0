def test_the_page_sets_what_was_shown_beside_the_truth_and_keeps_text_as_text(simulated, tmp_path):
    segments = [
        {"context": {"<i>": "</script>"}, "share": 0.75, "p": {"a": 1, "b": 0}},
        {"context": {"<i>": "other"}, "p": {"a": 0, "b": 1}},
    ]
    simulation = simulated(["a", "b"], "linucb", world={"segments": segments})
    for page in (simulation.report(tmp_path / "report.html").read_text("utf-8"), simulation._repr_html_()):
        assert "Who wants which arm" in page
        assert page.count("&lt;i&gt; is &lt;/script&gt;") >= 2
        assert "The best single arm is a, but another does better for 2" in page
        assert "Always showing a would earn 7" in page
