import pytest

from benchmarks import speed_page
from benchmarks.kernel_figures import Figure


def against(peer, peer_seconds, **target):
    return Figure("gram", "8 x 8", 0.002, peer, peer_seconds, 0.001, "A card", **target)


def test_the_table_holds_a_kernel_to_its_fastest_peer_and_names_a_miss(tmp_path):
    page = tmp_path / "performance.md"
    page.write_text(f"Before\n{speed_page.START}\nstale\n{speed_page.END}\nAfter\n")
    figures = [against("slow", 0.1, target=5), against("fast", 0.008, target=5)]

    speed_page.write([*figures, against("anew", 1, target_seconds=0.1)], page)

    text = page.read_text()
    assert "| gram | 8 x 8 | 2.00 ms | fast | 8.00 ms | 4.00x | 5x, **missed** | 50% |" in text
    assert "| anew | 1.00 s | 500.00x | 100.00 ms | 50% |\n\n- A card: gram." in text
    assert [word in text for word in ("Before", "stale", "slow", "After")] == [1, 0, 0, 1]
    assert "<svg" in (tmp_path / speed_page.PLOT).read_text()


def test_a_page_without_markers_is_left_alone(tmp_path):
    page = tmp_path / "other.md"
    page.write_text("Words")
    with pytest.raises(ValueError, match="no place for the table"):
        speed_page.write([against("fast", 1)], page)
    assert page.read_text() == "Words"
