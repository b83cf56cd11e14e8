import numpy as np

from apple.models.scaling import Scaling

NAN = np.nan


def test_numbers_are_standardised_over_those_that_are_there():
    numbers = np.array([[1.0], [NAN], [3.0]])
    assert Scaling.fit(numbers).apply(numbers).ravel().tolist() == [-1, 0, 1]


def test_a_column_that_never_varied_says_nothing_whatever_comes_later():
    scaling = Scaling.fit(np.array([[0.1, 0.0, NAN]] * 7))
    assert not scaling.apply(np.array([[200.0, 200.0, 200.0]])).any()


def test_the_largest_numbers_do_not_overflow():
    numbers = np.array([[1e308], [-1e308]])
    assert Scaling.fit(numbers).apply(numbers).ravel().tolist() == [1, -1]
