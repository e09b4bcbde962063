from drift_bot.core.removal import remove_tree


def test_a_tree_goes_and_what_its_links_point_at_stays(tmp_path):
    outside, tree = tmp_path / "outside", tmp_path / "tree"
    for folder in (outside / "inner", tree / "a/b/c", tree / "empty"):
        folder.mkdir(parents=True)
    for file in (outside / "inner/kept", tree / "a/b/c/deep", tree / "top"):
        file.touch()
    (tree / "a/to-folder").symlink_to(outside)
    (tree / "a/b/to-file").symlink_to(outside / "inner/kept")
    (tree / "a/b/dangling").symlink_to(tmp_path / "nowhere")
    remove_tree(tree)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["inner", "kept", "outside"]
