import inspect

import brmx

FUNCTIONS = {name: value for name, value in vars(brmx).items() if inspect.isfunction(value)}


def test_every_function_that_takes_a_fit_first_is_that_method():
    on_fits = {
        name: function
        for name, function in FUNCTIONS.items()
        if list(inspect.signature(function).parameters)[:1] == ["fit"]
    }
    assert {"loo", "pp_check", "save", "update"} < set(on_fits)
    assert [name for name, function in on_fits.items() if getattr(brmx.Fit, name, None) is not function] == []


def test_every_method_is_that_function():
    methods = {name: value for name, value in vars(brmx.Fit).items() if inspect.isfunction(value)}
    assert [name for name in methods if name[0] != "_" and FUNCTIONS.get(name) is not methods[name]] == []
