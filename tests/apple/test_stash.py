from apple.stash import Stash


def filled(room, **sizes):
    stash, wiped = Stash(room), []
    for name, size in sizes.items():
        stash.put((name, None), name, size, lambda name=name: wiped.append(name))
    return stash, wiped


def test_the_least_recently_used_leaves_first_and_is_wiped():
    stash, wiped = filled(10, a=4, b=4)
    assert stash.find(("a", None)) == "a"
    stash.put(("c", None), "c", 4)
    assert (stash.names(), wiped) == ({"a", "c"}, ["b"])


def test_what_cannot_fit_is_wiped_and_displaces_nothing():
    stash, wiped = filled(10, a=4, huge=11)
    assert (stash.names(), wiped) == ({"a"}, ["huge"])


def test_dropping_a_name_takes_all_its_forms_and_frees_their_room():
    stash, wiped = filled(10, a=4, b=2)
    stash.put(("a", "another form"), "a", 4)
    stash.drop({"a"})
    stash.put(("c", None), "c", 8)
    assert (stash.names(), wiped) == ({"b", "c"}, ["a"])


def test_what_was_on_its_way_in_when_the_names_were_listed_is_not_kept():
    stash = Stash(10)

    def load():
        assert not stash.names()
        return "late"

    assert stash.fetch(("a", None), load, len) == "late"
    assert stash.fetch(("b", None), lambda: "early", len) == "early"
    assert stash.names() == {"b"}


def test_clearing_wipes_all_and_frees_the_room():
    stash, wiped = filled(10, a=4, b=4)
    stash.clear()
    stash.put(("c", None), "c", 10)
    assert (stash.names(), wiped) == ({"c"}, ["a", "b"])
