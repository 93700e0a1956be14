"""The `exactfl` command, from files to JSON and exit codes."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import brute_force
import numpy as np
import pandas as pd
import pytest

import exactfl
from exactfl.cli import main

Y = np.random.default_rng(0).standard_t(3, size=(7, 2))
MATRIX = np.array([[1.0, 0.25], [0.5, 2.0]])
SOLVE = "solve data.csv --K 7"


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(Y, columns=["a", "b"]).to_csv("data.csv", index=False)
    np.savetxt("matrix.txt", MATRIX)

    def run(command, code=0):
        capsys.readouterr()
        found = main([*command.split(), "--json"])
        report = strict_json(capsys.readouterr().out)
        assert found == code, report
        assert {"status", "mu", "lower", "upper"} <= report.keys()
        return report

    return run


@pytest.mark.parametrize(
    ("option", "kind", "matrix"),
    [
        ("--set box", "facets", np.eye(2)),
        ("--set cross", "vertices", np.eye(2)),
        ("--set ball", "factor", np.eye(2)),
        ("--set axes", "finite", np.eye(2)),
        ("--facets matrix.txt", "facets", MATRIX),
        ("--facets matrix.txt --bounds b.txt", "facets", MATRIX / [[2], [4]]),
        ("--vertices matrix.txt", "vertices", MATRIX),
        ("--vertices swapped.csv", "vertices", MATRIX),
        ("--vertices numbered.csv", "vertices", MATRIX),
        ("--factor matrix.txt", "factor", MATRIX),
        ("--metric metric.npy", "factor", MATRIX),
        ("--finite matrix.txt", "finite", MATRIX),
    ],
)
def test_every_set_is_solved_and_verified(run, option, kind, matrix):
    np.savetxt("b.txt", [2, 4])
    np.save("metric.npy", MATRIX @ MATRIX.T)
    pd.DataFrame(MATRIX[:, ::-1], columns=["b", "a"]).to_csv("swapped.csv", index=False)
    pd.DataFrame(MATRIX, columns=["V1", "V2"], index=[1, 2]).to_csv("numbered.csv")
    report = run(f"{SOLVE} {option} --certificate proof.npz")
    assert (report["status"], report["columns"]) == ("optimal", ["a", "b"])
    assert report["upper"] == pytest.approx(brute_force.minimum(Y, kind, matrix, 3), abs=1e-7)
    claim = run(f"verify proof.npz --data data.csv {option}")
    assert claim["status"] == "valid"
    assert all(claim[field] == report[field] for field in ("mu", "lower", "upper"))


def test_options_reach_the_library(run):
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(60, 2)), columns=["a", "b"])
    frame.assign(site=np.arange(60) % 11, note="text").to_csv("sites.csv", index=False)
    np.save("rows.npy", frame)
    S = exactfl.Ellipsoid.ball(2)
    report = run("solve sites.csv --columns a,b --blocks site --set ball --certificate proof.npz")
    assert report["mu"] == exactfl.solve(frame, S, blocks=np.arange(60) % 11).mu.tolist()
    assert run("verify proof.npz --data sites.csv --columns a,b --blocks site")["blocks_checked"]
    assert "with --columns" in run("verify proof.npz --data sites.csv", code=4)["error"]
    report = run("solve rows.npy --K 9 --seed 3 --objective interquartile --set ball")
    assert report["mu"] == exactfl.solve(frame, S, 9, rng=3, objective="interquartile").mu.tolist()


def test_exact_values_are_fractions(run):
    Path("triangle.csv").write_text("0,0\n1,0\n0,1\n")
    report = run("solve triangle.csv --K 3 --set box --exact")
    assert (report["exact_value"], report["exact_mu"]) == ("1/3", ["1/3", "1/3"])


@pytest.mark.parametrize("checker", ["", "--reference"])
def test_verify_shows_the_rational_point_apart_from_its_rounding(run, checker):
    np.save("far.npy", np.array([[0, 0], [2, 0], [0, 2]]) + 2.0**53)
    main(["solve", "far.npy", "--K", "3", "--set", "box", "--exact", "--certificate", "proof.npz"])
    claim = run(f"verify proof.npz {checker}")
    assert (claim["exact_value"], claim["exact_mu"]) == ("2/3", [f"{3 * 2**53 + 2}/3"] * 2)
    assert claim["mu"] == [2.0**53] * 2 and claim["upper"] >= 2


def test_an_overflowing_bound_is_still_json(run):
    np.save("huge.npy", Y * 1e300)
    np.save("set.npy", MATRIX * 1e300)
    assert run("solve huge.npy --K 7 --vertices set.npy --search local --time-limit 0", code=3)["upper"] is None


@pytest.mark.parametrize("text", ["0.5,-1", "0.5\n-1", "b,a\n-1,0.5", '"","x"\n"b",-1\n"a",0.5', "V1,V2\n0.5,-1"])
def test_audit_holds_the_true_excess(run, text):
    run(f"{SOLVE} --set box --certificate proof.npz")
    Path("estimate.csv").write_text(text)
    (estimate,) = run("audit proof.npz estimate.csv --certificate audit.npz")["estimates"]
    excess = brute_force.value(Y, "facets", np.eye(2), 3, [0.5, -1]) - brute_force.minimum(Y, "facets", np.eye(2), 3)
    assert estimate["mu"] == [0.5, -1]
    assert estimate["excess_lower"] - 1e-8 <= excess <= estimate["excess_upper"] + 1e-8
    assert estimate["excess_upper"] - estimate["excess_lower"] < 1e-4
    assert run("verify audit.npz")["estimates"][0]["mu"] == [0.5, -1]


def test_audit_of_several_estimates_and_of_wrong_ones(run):
    run(f"{SOLVE} --set box --certificate proof.npz")
    assert [estimate["mu"] for estimate in run("audit proof.npz data.csv")["estimates"]] == Y.tolist()
    for text, cause in [("1.5,2,3", "an estimate has 2"), ("a,c\n1,2", "labels")]:
        Path("estimate.csv").write_text(text)
        assert cause in run("audit proof.npz estimate.csv", code=2)["error"]


def test_a_stopped_solve_has_its_own_code_and_a_proof(run):
    np.save("hard.npy", np.random.default_rng(0).normal(size=(31, 5)))
    assert run("solve hard.npy --K 31 --set box --search local --certificate proof.npz", code=3)["status"] == "local"
    assert run("verify proof.npz")["status"] == "valid"


def test_a_local_audit_holds_the_true_excess_and_estimates_it(run):
    np.save("hard.npy", np.random.default_rng(0).normal(size=(31, 5)))
    np.save("point.npy", np.ones(5))
    run("solve hard.npy --K 31 --set box --certificate proof.npz")
    (exact,) = run("audit proof.npz point.npy")["estimates"]
    (local,) = run("audit proof.npz point.npy --search local", code=3)["estimates"]
    assert local["status"] == "local"
    assert local["excess_lower"] <= exact["excess_upper"] and exact["excess_lower"] <= local["excess_upper"]
    assert local["relative_estimate"] == pytest.approx(exact["relative_upper"], abs=0.02)


def test_a_checkpoint_resumes_and_serves_as_a_start(run):
    np.save("hard.npy", np.random.default_rng(0).normal(size=(21, 4)))
    solve = "solve hard.npy --K 21 --set box"
    stopped = run(f"{solve} --search local --checkpoint run.ckpt", code=3)
    assert run("verify run.ckpt --data hard.npy --K 21 --set box")["upper"] == stopped["upper"]
    done = run(f"{solve} --checkpoint run.ckpt --certificate proof.npz")
    for start in ("run.ckpt", "proof.npz"):  # With no time, only the earlier work can make it optimal.
        assert run(f"{solve} --start {start} --time-limit 0")["upper"] == done["upper"]
    saved = Path("run.ckpt").read_bytes()
    assert "run.ckpt" in run("solve hard.npy --K 21 --set ball --checkpoint run.ckpt", code=2)["error"]
    assert Path("run.ckpt").read_bytes() == saved


@pytest.mark.parametrize(("text", "option"), [("b,a\n-1,0.5", ""), ("0.5\n-1", ""), ("0,1\n0.5,-1", "--start-header")])
def test_a_point_reaches_the_solve_as_its_start(run, monkeypatch, text, option):
    Path("point.csv").write_text(text)
    starts, solve = [], exactfl.Problem.solve

    def watched(problem, **settings):
        starts.append(problem.as_point(settings["start"]).tolist())
        return solve(problem, **settings)

    monkeypatch.setattr(exactfl.Problem, "solve", watched)
    run(f"{SOLVE} --set box --start point.csv {option}")
    assert starts == [[0.5, -1]]


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("--limits", "3,inf\n-inf,inf"),
        ("--limits", "name,lower,upper\na,3,Inf"),
        ("--limits", '"","upper","lower"\n"b",Inf,-Inf\n"a",Inf,3'),
        ("--limits", ",0,1\n0,3,inf\n1,-inf,inf"),
        ("--limits-header --limits", "0,1\n3,inf\n-inf,inf"),
        ("--constraints", "2,0,6,inf"),
        ("--constraints", "b,a,lb,ub\n0,-1,-inf,-3"),
        ("--constraints", "rule,Lower,a,Upper\nfloor,3,1,inf"),
    ],
)
def test_constraints_are_read_from_files(run, option, text):
    """The axes separate the coordinates, so H is the larger distance from a median."""
    Path("rules.csv").write_text(text)
    problem = f"--K 7 --set axes {option} rules.csv"
    report = run(f"solve data.csv {problem} --certificate proof.npz")
    assert (report["mu"][0], report["upper"]) == pytest.approx((3, 3 - np.median(Y[:, 0])))
    assert run(f"verify proof.npz --data data.csv {problem}")["constraints"] == report["constraints"] == 1
    assert "--limits" not in option or not report["warnings"]  # Its names are used, and not left out.


def test_a_limit_on_x1_is_on_that_column_alone(run):
    pd.DataFrame(Y, columns=["x2", "x1"]).to_csv("data.csv", index=False)
    Path("limits.csv").write_text("name,lower,upper\nx1,5,5")
    report = run(f"{SOLVE} --set box --limits limits.csv")
    assert report["mu"][1] == 5 and report["constraints"] == 1


def test_constraints_are_shown_checked_and_audited(run):
    Path("limits.csv").write_text("0,1")
    Path("sum.csv").write_text("1,1,1,1")
    rules = "--limits limits.csv --constraints sum.csv"
    mu = run(f"{SOLVE} --set box {rules} --certificate proof.npz")["mu"]
    assert min(mu) >= 0 and sum(mu) == pytest.approx(1)
    claim = run("verify proof.npz --data data.csv")
    assert claim["constraints"] == 3 and "constraints" in claim["warnings"][0]
    assert not run(f"verify proof.npz --data data.csv --K 7 {rules}")["warnings"]
    for fewer in ("", "--limits limits.csv"):
        assert "other constraints" in run(f"verify proof.npz --data data.csv --K 7 {fewer}", code=4)["error"]
    assert "--data" in run(f"verify proof.npz {rules}", code=2)["error"]
    Path("points.csv").write_text("0.5,0.5\n1.25,-0.25")
    found = run("audit proof.npz points.csv")["estimates"]
    assert [(entry["feasible"], entry["violation"]) for entry in found] == [(True, 0), (False, 0.25)]


@pytest.mark.parametrize(
    ("option", "text", "cause"),
    [
        ("--limits", "lower,upper\n0,\n0,1", "missing"),
        ("--limits", "lower,upper\n0,\n0,", "Write -inf or inf"),
        ("--limits", "name,lower,upper\nc,0,1", "no such"),
        ("--limits", "name,lower,upper\na,0,1\na,0,2", "twice"),
        ("--limits", "1,2\n1,2\n1,2", "3 coordinates"),
        ("--limits", "1,1,0,2", "two columns"),
        ("--limits", "2,1", "infeasible"),
        ("--constraints", "a,b,sense,rhs\n1,1,<=,1", "lower and upper"),
        ("--constraints", "1,1,1", "1 coordinates"),
        ("--constraints", "1,inf,0,1", "finite"),
        ("--constraints", "1,1,2,inf\n1,1,-inf,1", "infeasible"),
    ],
)
def test_bad_constraints(run, option, text, cause):
    Path("rules.csv").write_text(text)
    assert cause in run(f"{SOLVE} --set box {option} rules.csv", code=2)["error"]


def test_invalid_certificates(run):
    run(f"{SOLVE} --set box --certificate proof.npz")
    np.save("other.npy", Y + 1)
    Path("cut.npz").write_bytes(Path("proof.npz").read_bytes()[:-50])
    for command in ("proof.npz --set ball", "proof.npz --data other.npy", "cut.npz", "data.csv"):
        assert run(f"verify {command}", code=4)["status"] == "invalid"
    assert run("audit cut.npz data.csv", code=4)["status"] == "invalid"


def test_verify_ties_a_proof_to_the_blocks_and_the_objective(run):
    np.save("rows.npy", np.random.default_rng(0).normal(size=(40, 2)))
    np.save("wide.npy", np.ones((40, 3)))
    run("solve rows.npy --K 9 --seed 3 --objective interquartile --set box --certificate proof.npz")
    claim = run("verify proof.npz")
    assert (claim["objective"], claim["smallest_block"], claim["largest_block"]) == ("interquartile", 4, 5)
    assert not claim["blocks_checked"]
    right = "verify proof.npz --data rows.npy --K 9 --seed 3 --objective interquartile"
    assert run(right)["blocks_checked"] and run(f"{right} --set box")["set_checked"]
    for wrong, cause in [
        ("--seed 4", "other blocks"),
        ("--K 8", "other blocks"),
        ("--objective median", "another objective"),
        ("--set ball", "another set"),
        ("--data wide.npy", "other data"),
        ("--data wide.npy --set box", "other data"),
        ("--columns 2,1", "other data"),
    ]:
        assert cause in run(f"{right} {wrong}", code=4)["error"]
    assert "objective" in run("verify proof.npz --objective median", code=4)["error"]
    assert "--data" in run("verify proof.npz --K 9", code=2)["error"]
    assert "--K" in run("verify proof.npz --data rows.npy --seed 3", code=2)["error"]


def test_outliers_made_into_singletons_are_shown_and_refused(run):
    X = np.r_[np.full((4, 1), 1e6), np.random.default_rng(0).normal(size=(96, 1))]
    np.save("rows.npy", X)
    with pytest.warns(exactfl.ExactFLWarning, match="outliers"):
        exactfl.solve(X, exactfl.Polytope.box(1), blocks=np.minimum(np.arange(100), 4)).certificate.save("proof.npz")
    claim = run("verify proof.npz --data rows.npy")
    assert (claim["mu"], claim["smallest_block"], claim["largest_block"]) == ([1e6], 1, 96)
    run("verify proof.npz --data rows.npy --K 5", code=4)


D = pd.DataFrame([(13, 7), (22, 1), (15, 5), (19, 14), (12, 2)])
NAMED = D.set_axis(["a", "b"], axis=1)
PLAIN = NAMED.to_csv(index=False)


def answer(report):
    return report["mu"], report["upper"], [estimate["mu"] for estimate in report.get("estimates", ())]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (D.to_csv(index=False), "--header"),
        (D.assign(kind="x").to_csv(index=False), "--header"),
        (D.astype(float).to_csv(index=False, sep="\t"), "--header"),
        (D.assign(kind=list("vwxyz")).to_csv(index=False, header=False), "--no-header"),
        ("Results,2024\n" + PLAIN, "--skip-lines 1"),
        ("Site,north\n" + PLAIN, "--skip-lines 1"),
        ("# Exported on Monday\n" + D.to_csv(index=False, header=False), "--skip-lines 1"),
        (NAMED.astype(float).to_csv(index=False, sep=";", decimal=","), "--decimal-comma"),
        (NAMED.set_axis([1, 1, 2, 2, 3]).to_csv(), "--row-names"),
        (PLAIN.removeprefix("a").replace("12,", "12.0,"), "--no-row-names"),
        (PLAIN + "5,NA\n,3\n", "--drop-incomplete"),
        (NAMED.assign(cost="$5").to_csv(index=False), "--columns|1-2"),
        (PLAIN.replace(",", ":"), "--separator|:"),
    ],
)
def test_following_the_advice_gives_the_right_answer(run, text, advice):
    """What follows a bar is the value that the user has to supply."""
    Path("table.csv").write_text(text)
    command = "solve table.csv --K 5 --set box"
    assert advice.split("|")[0] in run(command, code=2)["error"]
    assert run(f"{command} {advice.replace('|', ' ')}")["upper"] == pytest.approx(0.68)


def test_a_series_has_a_header_that_is_no_row(run):
    D[0].rename(None).to_csv("series.csv", index=False)
    assert "--header" in run("solve series.csv --K 5 --set box", code=2)["error"]
    assert run("solve series.csv --K 5 --set box --header")["mu"] == [15]
    assert run("solve series.csv --K 6 --set box --no-header")["N"] == 6
    D[0].rename(None).to_csv("series.csv")
    assert run("solve series.csv --K 5 --set box")["mu"] == [15]


@pytest.mark.parametrize(
    ("command", "prefix", "values"),
    [
        (f"{SOLVE} --vertices FILE", "set-", [[0, 3], [1, 2], [2, 0]]),
        (f"{SOLVE} --facets FILE", "set-", [[2, 1], [0, 3]]),
        (f"{SOLVE} --facets matrix.txt --bounds FILE", "bounds-", [[2, 4]]),
        (f"{SOLVE} --facets matrix.txt --bounds FILE", "bounds-", [[2], [4]]),
        ("audit proof.npz FILE", "", [[5, 6]]),
        ("audit proof.npz FILE", "", [[5], [6]]),
    ],
)
def test_every_file_can_say_whether_it_has_a_header(run, command, prefix, values):
    run(f"{SOLVE} --set box --certificate proof.npz")
    np.save("clean.npy", values)
    truth, command = answer(run(command.replace("FILE", "clean.npy"))), command.replace("FILE", "file.csv")
    for settings in ({"index": False, "header": False}, {}):
        pd.DataFrame(values).to_csv("file.csv", **settings)
        assert answer(run(command)) == truth
    pd.DataFrame(values).to_csv("file.csv", index=False)
    assert f"--{prefix}header or --no-{prefix}header" in run(command, code=2)["error"]
    assert answer(run(f"{command} --{prefix}header")) == truth


def test_a_set_may_start_with_the_row_0_1(run):
    Path("set.csv").write_text("0,1\n1,0\n")
    found = run(f"{SOLVE} --vertices set.csv --no-set-header")
    assert found["upper"] == pytest.approx(run(f"{SOLVE} --set cross")["upper"])


@pytest.mark.parametrize("kind", ["vertices", "factor", "metric"])
def test_the_advice_for_centred_contrasts_gives_their_minimum(run, kind):
    X, contrasts = np.random.default_rng(0).normal(size=(5, 3)), np.eye(3) - 1 / 3
    np.save("rows.npy", X)
    np.savetxt("set.txt", contrasts)
    command = f"solve rows.npy --K 5 --{kind} set.txt"
    assert "--rank 2" in run(command, code=2)["error"]
    plane = np.array([[1, -1, 0] / np.sqrt(2), [1, 1, -2] / np.sqrt(6)]).T
    shape = ("vertices", contrasts @ plane) if kind == "vertices" else ("factor", np.eye(2))
    upper = run(f"{command} --rank 2 --certificate proof.npz")["upper"]
    assert upper == pytest.approx(brute_force.minimum(X @ plane, *shape, 2), abs=1e-6)
    run(f"verify proof.npz --data rows.npy --K 5 --{kind} set.txt --rank 2")


def test_repeated_names_are_solved_and_verified(run):
    Path("table.csv").write_text(PLAIN.replace("b", "a"))
    assert run("solve table.csv --K 5 --set box --certificate proof.npz")["upper"] == pytest.approx(0.68)
    run("verify proof.npz --data table.csv --columns 1-2 --K 5 --set box")


def test_a_wide_ball_needs_no_matrix(run):
    X = np.zeros((3, 60_000))  # A d×d matrix would take 29 GB.
    X[[0, 1, 2], [0, 7, -1]] = 1
    np.save("wide.npy", X)
    np.save("origin.npy", 0 * X[0])
    small = exactfl.solve(np.eye(3), exactfl.Ellipsoid.ball(3), 3).upper
    assert run("solve wide.npy --K 3 --set ball --certificate proof.npz")["upper"] == pytest.approx(small)
    assert run("verify proof.npz --data wide.npy --K 3")["set"] == "ball"
    assert run("audit proof.npz origin.npy")["estimates"][0]["value_upper"] == pytest.approx(0.5**0.5, rel=1e-5)


@pytest.mark.parametrize(
    ("option", "kind", "name"),
    [
        ("--set box", "facets", "box"),
        ("--set cross", "vertices", "cross"),
        ("--set ball", "ball", "ball"),
        ("--set axes", "finite", "axes"),
        ("--facets matrix.txt", "facets", None),
        ("--facets eye.txt --bounds b.txt", "facets", None),
    ],
)
def test_a_named_set_prints_by_its_name(run, capsys, option, kind, name):
    np.savetxt("eye.txt", np.eye(2))
    np.savetxt("b.txt", [2, 4])
    for command in (f"{SOLVE} {option} --certificate proof.npz", "verify proof.npz"):
        report = run(command)
        assert (report["set"], report["set_name"]) == (kind, name)
        main(command.split())
        fields = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
        assert fields["set"] == (name or kind) and "set_name" not in fields


@pytest.mark.skipif(os.name != "posix", reason="A closed pipe is another error on Windows.")
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_reader_that_has_left_is_no_failure(run, unbuffered):
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "exactfl", *f"{SOLVE} --set axes".split()]
    with open(writer, "wb") as pipe:
        environment = os.environ | {"PYTHONUNBUFFERED": unbuffered}
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, env=environment, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_full_disk_is_reported_once(run, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", no_space)
    (warning,) = run(f"{SOLVE} --set box --checkpoint run.ckpt")["warnings"]
    assert "checkpoint is not up to date" in warning


def test_text_puts_the_bounds_first_and_shortens_long_vectors(run, capsys):
    np.save("wide.npy", np.random.default_rng(0).normal(size=(3, 40)))
    assert len(run("solve wide.npy --K 3 --set axes")["mu"]) == 40
    main(["solve", "wide.npy", "--K", "3", "--set", "axes"])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[:4]] == ["status", "lower", "upper", "gap"]
    assert max(map(len, lines)) < 160 and "40 in all" in lines[4]


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "command"),
        (SOLVE, "--set"),
        ("solve data.csv --set box", "--K"),
        ("solve data.csv --set box --K 8", "between 1 and 7"),
        ("solve absent.csv --set box --K 3", "absent.csv"),
        ("verify absent.npz", "absent.npz"),
        (f"{SOLVE} --set box --tol nan", "tol"),
        (f"{SOLVE} --set box --bounds matrix.txt", "--facets"),
        (f"{SOLVE} --set box --start data.csv", "7 points"),
        (f"{SOLVE} --set box --start-header", "go with --start"),
        (f"{SOLVE} --set box --columns c", "no column 'c'"),
        (f"{SOLVE} --set box --certificate absent/proof.npz", "folder"),
        (f"{SOLVE} --metric data.csv", "data.csv: metric must be square"),
    ],
)
def test_bad_input(run, command, cause):
    assert cause in run(command, code=2)["error"]


def test_an_output_never_replaces_an_input(run):
    run(f"{SOLVE} --set box --certificate proof.npz")
    os.symlink("data.csv", "link.npz")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for target in ("data.csv", "./matrix.txt", "link.npz"):
        assert "overwrite" in run(f"{SOLVE} --facets matrix.txt --certificate {target}", code=2)["error"]
    assert "overwrite" in run("audit proof.npz data.csv --certificate proof.npz", code=2)["error"]
    assert "overwrite" in run(f"{SOLVE} --set box --checkpoint link.npz", code=2)["error"]
    assert "overwrite" in run(f"{SOLVE} --set box --checkpoint new --certificate ./new", code=2)["error"]
    assert "overwrite" in run(f"{SOLVE} --set ball --start proof.npz --certificate proof.npz", code=2)["error"]
    assert before == {path: path.read_bytes() for path in Path().iterdir()}


def test_text_output_from_a_new_process(run):
    upper = run(f"{SOLVE} --set box")["upper"]
    command = [sys.executable, "-m", "exactfl", *SOLVE.split(), "--set", "box"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert ["upper", repr(upper)] in [line.split() for line in done.stdout.splitlines()]
    assert done.stderr == ""
