"""Files as they are published: the right answer, or a message that says how to get it."""

import bz2
import json
import re

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import io, sparse

import flemingviot as fv
from flemingviot.readers.graphs import read_graph
from flemingviot.readers.matrices import read_counts, read_matrix
from flemingviot.readers.trajectories import read_trajectories

TRIANGLE, FIVE_CONTACTS, LEAKY = 0.485863, 0.348820, 3 - np.sqrt(6)
CONTACTS = [(20, 1, 2), (40, 1, 2), (40, 2, 3), (60, 1, 3), (80, 2, 3)]
MARKET = "%%MatrixMarket matrix coordinate real general/2 2 2/2 1 1/"


@pytest.fixture
def saved(tmp_path):
    """Writes text in which / ends a line."""

    def save(text, name="data.txt"):
        (tmp_path / name).write_text(text.replace("/", "\n") + "\n", encoding="utf-8")
        return tmp_path / name

    return save


def sis(graph, **keys):
    return fv.qsd(fv.Epidemic(graph=graph, infection=0.5, **keys))


def contacts(form):
    return "/".join(form.format(t=t, i=i, j=j) for t, i, j in CONTACTS)


def pieces(source, **options):
    read = read_trajectories(source, **options)
    return [read.labels[piece].tolist() for piece in read.pieces]


def estimates(data, source, target, **options):
    result = fv.committor(data, source, target, draws=2, seed=1, **options)
    return dict(zip(result.state.tolist(), result.committor_mle, strict=True))


@pytest.mark.parametrize(
    ("form", "columns", "other"),
    [
        ("{t} {i} {j}", "time,from,to", "from,to,weight"),
        ("{t}\t{i}\t{j}\tNUR\tPAT", "time,from,to,-,-", "from,to,weight,-,-"),
        ("{i},{j},{t}", "from,to,time", "from,to,weight"),
    ],
)
def test_contacts_are_asked_about_and_then_counted(saved, form, columns, other):
    path = saved(contacts(form))
    with pytest.raises(fv.InputError, match=f"(?s)--columns {columns} .*--columns {other} "):
        sis(path)
    result = sis(path, columns=columns)
    assert result.decay_rate == pytest.approx(FIVE_CONTACTS, abs=1e-6)
    assert result.read.startswith("3 nodes and 3 edges, weighted by 5 contacts; ")
    plain = sis(path, columns=columns, weighted=False)
    assert plain.decay_rate == pytest.approx(TRIANGLE, abs=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        "t i j/" + contacts("{t} {i} {j}"),
        "i,j,t/" + contacts("{i},{j},{t}"),
        "date,sender,receiver/" + contacts("2020-01-01T00:{t},{i},{j}"),
        "t i j/20 1 2/40 2 1/40 2 3/60 3 1/80 3 2",
        "t i j/" + contacts("{t} {i} {j}/{t} {j} {i}"),
    ],
)
def test_contacts_with_a_named_time_count_once_each_from_either_side(saved, text):
    assert sis(saved(text)).decay_rate == pytest.approx(FIVE_CONTACTS, abs=1e-6)


def test_many_contacts_need_no_names_and_weights_are_not_taken_for_times(tmp_path):
    club = nx.karate_club_graph()
    edges = np.array(list(club.edges(data="weight")))
    expected = nx.to_numpy_array(club)
    met = np.random.default_rng(0).permutation(np.repeat(edges[:, :2], edges[:, 2], axis=0))
    timed = np.column_stack([140 + 20 * (np.arange(len(met)) // 3), met])
    for rows in edges, timed:
        np.savetxt(tmp_path / "club", rows, "%d")
        assert np.array_equal(read_graph(tmp_path / "club").weights.toarray(), expected)


def test_the_command_line_asks_and_takes_the_answer(saved, command):
    saved(contacts("{t} {i} {j}"))
    saved('kind = "sis"/graph = "data.txt"/infection = 0.5', "sis.toml")
    asked = command("qsd", "sis.toml")
    assert (asked.returncode, "--columns time,from,to" in asked.stderr) == (2, True)
    summary = json.loads(command("qsd", "sis.toml", "--columns", "time,from,to", "--json").stdout)
    assert summary["decay_rate"] == pytest.approx(FIVE_CONTACTS, abs=1e-6)


@pytest.mark.parametrize("header", ["from,to,weight", "Source Target", "node1;node2;w", "a,b,size"])
def test_a_header_alone_is_no_graph(saved, header):
    with pytest.raises(fv.InputError, match="a header but no data"):
        read_graph(saved(header))


def short_walks(count=500):
    """On 0 … 6, with a drift down, from starts that lie far from the ends before them."""
    stream = np.random.default_rng(1)
    steps = stream.choice([-1, 1], (count, 4), p=[0.7, 0.3])
    starts = stream.integers(1, 6, (count, 1))
    return np.clip(np.cumsum(np.hstack([starts, steps]), axis=1), 0, 6).tolist()


@pytest.mark.parametrize(
    "name", ["run", "trial", "seed", "episode", "cell", "Versuch", "day", "年"]
)
def test_runs_are_told_apart_whatever_their_column_is_called(saved, name):
    walks, restarts = short_walks(), name in ("day", "年")
    rows = (f"{t if restarts else k},{x}" for k, w in enumerate(walks) for t, x in enumerate(w))
    path = saved(f"{name},state/" + "/".join(rows))
    assert pieces(path) == walks
    assert read_trajectories(path).read.startswith("500 trajectories, 2,500 frames and 7 states")
    joined = estimates(path, 0, 6, reading=fv.Reading(columns="-,state"))
    assert joined[3] > 2 * estimates(path, 0, 6)[3]


def test_where_the_jumps_cannot_tell_both_readings_are_offered(saved):
    states = np.random.default_rng(0).integers(3, size=600)
    path = saved("batch,state/" + "/".join(f"{t // 50},{x}" for t, x in enumerate(states)))
    message = "(?s)--columns run,state  for 12 trajectories.*--columns -,state  for 1 trajectory"
    with pytest.raises(fv.InputError, match=message):
        read_trajectories(path)
    assert pieces(path, columns="run,state") == states.reshape(12, 50).tolist()
    assert pieces(path, columns=["-", "state"]) == [states.tolist()]


def test_columns_that_follow_the_state_do_not_cut_it():
    states = np.repeat(np.random.default_rng(0).integers(6, size=200), 4)
    visit = np.cumsum(np.diff(states, prepend=-1) != 0)
    dwell = np.arange(len(states)) - np.searchsorted(visit, visit)
    for other in states // 3, visit, dwell, np.sin(np.arange(len(states))):
        assert pieces(pd.DataFrame({"other": other, "state": states})) == [states.tolist()]


def test_times_that_start_again_are_never_joined():
    walks = short_walks()
    times = np.cumsum(np.random.default_rng(0).exponential(size=(len(walks), 5)), axis=1)
    times -= times[:, :1]
    assert pieces(pd.DataFrame({"when": times.ravel(), "state": np.ravel(walks)})) == walks
    with pytest.raises(fv.InputError, match="equal steps"):
        read_trajectories(pd.DataFrame({"time": times.ravel(), "state": np.ravel(walks)}))
    dates = [f"2021-{month:02d}-01" for month in range(1, 6)] * len(walks)
    assert pieces(pd.DataFrame({"seen": dates, "state": np.ravel(walks)})) == walks


def test_an_id_that_is_used_again_later_is_another_run():
    frame = pd.DataFrame({"run": np.repeat([1, 2, 1, 2], 5), "state": np.ravel(short_walks(4))})
    assert pieces(frame) == short_walks(4)


def test_plumed_names_and_restarts(saved):
    part = "#! FIELDS time basin cv/#! SET min_cv -pi/ 0.0 1 3/ 0.5 2 4/ 1.0 2 3/"
    path = saved(part + part)
    assert pieces(path, column="basin") == [[1, 2, 2]] * 2
    assert "'time' as time, 'basin' as state; ignored 'cv'" in read_trajectories(path, "basin").read
    assert pieces(saved("#! FIELDS time basin/0 1/1 2/2 1/#! FIELDS time basin/2 1/3 3/4 1")) == [
        [1, 2, 1],
        [1, 3, 1],
    ]
    with pytest.raises(fv.InputError, match="FIELDS change"):
        read_trajectories(saved(part + part.replace("basin cv", "cv basin")), "basin")


@pytest.mark.parametrize("separator", [",", " ", "\t", " > ", ";"])
@pytest.mark.parametrize("ids", [False, True])
def test_one_journey_a_line(saved, separator, ids):
    lines = ["a,b,c,win", "a,b,lose", "a,c,b,c,win", "a,b,b,lose", "a,c,win"]
    lines = [f"u{k}," * ids + line for k, line in enumerate(lines)]
    q = estimates(saved("/".join(lines).replace(",", separator)), "lose", "win")
    assert q == pytest.approx({"a": 0.6, "b": 3 / 7, "c": 6 / 7, "lose": 0, "win": 1})


def test_journeys_of_very_unequal_or_equal_lengths(saved):
    lines = [[1], [2], [1, 2] * 20_000, [1], [2, 1], [2], [1], [1, 1, 2]]
    assert pieces(saved("/".join(" ".join(map(str, line)) for line in lines))) == lines
    path = saved("a,b,a/b,b,a/a,a,b/b,a,b")
    with pytest.raises(fv.InputError, match=r"(?s)state,\.\.\. .*row.*trajectory,\.\.\. .*column"):
        read_trajectories(path)
    assert pieces(path, columns="state,...") == [[*"aba"], [*"bba"], [*"aab"], [*"bab"]]
    assert pieces(path, columns="trajectory,...") == [[*"abab"], [*"bbaa"], [*"aabb"]]


@pytest.mark.parametrize("header", ["id,time1,time2,time3", "ID,2001,2002,2003", "who,t_1,t_2,t_3"])
@pytest.mark.parametrize("states", ["123", "abc"])
def test_a_wide_table_has_a_trajectory_in_each_row(saved, header, states):
    rows = "/7,{0},{1},{2}/8,{1},{1},NA/9,{2},{0},".format(*states)
    a, b, c = (int(state) if state.isdigit() else state for state in states)
    assert pieces(saved(header + rows)) == [[a, b, c], [b, b], [c, a]]


def test_the_times_of_a_wide_table_go_by_their_numbers(saved):
    assert pieces(saved("t1,t10,t2,id/a,c,b,1/b,a,b,2")) == [[*"abc"], [*"bba"]]


@pytest.mark.parametrize("text", ["run,time,state/1,0,/1,1,/2,0,/2,1,", "run,time/1,0/1,1/2,0/2,1"])
def test_ids_are_not_taken_for_the_states_that_are_missing(saved, text):
    with pytest.raises(fv.InputError, match=r"label is missing|needs a column of states"):
        read_trajectories(saved(text))


@pytest.mark.parametrize("header", ["from,to/", ""])
def test_each_pair_is_one_count(saved, header):
    path = saved(header + "a,b/b,a/b,c/b,c/b,c")
    assert estimates(path, "a", "c", counts=True)["b"] == pytest.approx(0.75)
    with pytest.raises(fv.InputError, match="--counts"):
        read_trajectories(path)


def test_counts_are_taken_from_their_own_column_and_not_for_rates(saved):
    assert read_counts(saved("from,to,p,count/a,b,1,7/b,a,1,3")).values.data.tolist() == [7, 3]
    path = saved("from,to,count/a,b,1/b,a,2/b,c,3")
    with pytest.raises(fv.InputError, match="lists counts"):
        fv.qsd(path)
    assert fv.qsd(path, columns="from,to,rate").decay_rate == pytest.approx(LEAKY)


def test_a_cross_table_that_lacks_a_row_is_not_read_as_pairs(saved):
    with pytest.raises(fv.InputError, match="different states: c"):
        read_counts(saved(",a,b/a,5,2/b,1,6/c,3,3"))


@pytest.mark.parametrize(("token", "value"), [("0.5000000-100", 5e-101), ("+5", 5), ("1.5D2", 150)])
def test_matrix_market_numbers(saved, token, value):
    assert read_matrix(saved(f"{MARKET}1 2 {token}")).values[0, 1] == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        *((f"{MARKET}1 2 {x}", "line 4") for x in ("7.5e-", "1 000", "1.2.3", "5-", "1e5x", "")),
        (MARKET + "1.5 2 1", "line 4: give a row"),
        (MARKET + "1 2 1/2 2 1", "has 3 entries, but .* promise 2"),
        (MARKET.replace("real", "pattern") + "1 2 5", "line 3: 3 cells, where 2"),
        ("%%MatrixMarket matrix array real general/2 2/1/2/3", "has 3 entries, but .* promise 4"),
        ("%%MatrixMarket matrix array real symmetric/2 2/1/2", "has 2 entries, but .* promise 3"),
    ],
)
def test_matrix_market_is_never_cut_short_or_padded(saved, text, message):
    with pytest.raises(fv.InputError, match=message):
        read_matrix(saved(text))


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric"])
@pytest.mark.parametrize("is_listed", [False, True])
def test_matrix_market_agrees_with_scipy(tmp_path, symmetry, is_listed):
    values = np.random.default_rng(0).normal(size=(5, 5))
    values += {"general": 0, "symmetric": 1, "skew-symmetric": -1}[symmetry] * values.T
    io.mmwrite(tmp_path / "m.mtx", sparse.coo_array(values) if is_listed else values)
    assert symmetry in (tmp_path / "m.mtx").read_text()
    assert np.array_equal(read_matrix(tmp_path / "m.mtx").values.toarray(), values)


@pytest.mark.parametrize(
    "text",
    [
        "3 3/0 1 1/1 0 2/1 2 3",
        "# Transitions (CTMC)/3 3/0 1 1 open/1 0 2/1 2 3 fail",
        "     [,1] [,2] [,3]/[1,]   -1    1    0/[2,]    2   -5    3/[3,]    0    0    0",
        "  [,1] [,2] [,3]/a   -1    1    0/b    2   -5    3/c    0    0    0",
        "      a  b c/[1,] -1  1 0/[2,]  2 -5 3/[3,]  0  0 0",
        "3/-1 1 0/2 -5 3/0 0 0",
        "shut,half,open,state,note/0,1,-1,open,x/3,-5,2,half,y/0,0,0,shut,y",
        "# rates per day/0 1 1/1 0 2/1 2 1/1 2 2",
        "a,b,rate/a,b,1/b,a,2/b,c,3",
        "STATE,OPEN,HALF,SHUT/open,-1,1,0/half,2,-5,3/shut,0,0,0",
    ],
)
def test_chains_as_other_programs_write_them(saved, text):
    assert fv.qsd(saved(text)).decay_rate == pytest.approx(LEAKY)


GML = """Creator "a program"/graph/[/ directed 0/ node [ id 0 label "1" ]/ node [ id 1 label "2" ]
 node [ id 2 label "3" ]/ edge [ source 0 target 1 value 1 ]/ edge [ source 0 target 1 value 1 ]
 edge [ source 1 target 2 value 2 ]/ edge [ source 0 target 2 value 1 ]/]"""


@pytest.mark.parametrize(
    "text",
    [
        GML,
        GML.replace("value 2", 'value "2"'),
        '% remark/*Vertices 3/1 "1" 0.1 0.2/2 "2"/3 "3"/*Arcs/*Edges/1 2 2/2 3 2 c Red/3 1 1',
        "*Vertices 3/*Edges/1 2 2/2 3 2/*Arcs/1 3/3 1",
        "*Vertices 3/*Edges/1 2 1/2 3 1/*Edgeslist/1 2 3/2 3",
        "*Vertices 3/*Matrix/0 2.0 1/2 0 2/1 2 0",
    ],
)
def test_gml_and_pajek_as_published(saved, text):
    result = sis(saved(text))
    assert result.decay_rate == pytest.approx(FIVE_CONTACTS, abs=1e-6)
    assert result.node.tolist() == [1, 2, 3]


@pytest.mark.parametrize("edge", ["1 2 0,5", "1 4 1", "1"])
def test_a_bad_pajek_edge_is_refused(saved, edge):
    with pytest.raises(fv.InputError, match="not valid Pajek"):
        read_graph(saved(f"*Vertices 3/*Edges/2 3 1/{edge}"))


def test_graphml_keeps_direction_lone_nodes_and_asks_for_the_weight(tmp_path):
    graph = nx.DiGraph([("b", "a", {"calls": 2, "minutes": 7.5, "kind": "x"}), ("a", "c")])
    graph.add_node("hermit")
    nx.write_graphml(graph, tmp_path / "calls.xml")
    with pytest.raises(fv.InputError, match=r"(?s)'calls' as weight.*'minutes' as weight"):
        read_graph(tmp_path / "calls.xml")
    read = read_graph(tmp_path / "calls.xml", columns="from,to,-,weight")
    assert read.labels.tolist() == ["b", "a", "c", "hermit"]
    assert dict(read.weights.todok()) == {(0, 1): 7.5, (1, 2): 1}
    with pytest.raises(fv.InputError, match="is a graph, in GraphML"):
        fv.qsd(tmp_path / "calls.xml")


def test_a_workbook_and_its_sheets(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    rows = ["Rates of a channel"], [], ["from", "to", "rate"], [0, 1, 1], [1, 0, 2.0], [1, 2, "3"]
    for row in rows:
        book.active.append([None, *row])
    book.create_sheet("Empty")
    book.save(path)
    assert fv.qsd(path).decay_rate == pytest.approx(LEAKY)
    for cell in 1, 2, "#N/A", 1:
        book["Empty"].append([cell])
    book.save(path)
    with pytest.raises(fv.InputError, match=r"sheets Sheet, Empty\. Name one"):
        fv.qsd(path)
    assert fv.qsd(f"{path}:sheet").decay_rate == pytest.approx(LEAKY)
    with pytest.raises(fv.InputError, match="line 3: '#N/A'"):
        read_trajectories(f"{path}:Empty")


@pytest.mark.parametrize("level", range(1, 10))
def test_bzip2_at_every_level(tmp_path, level):
    (tmp_path / "packed").write_bytes(bz2.compress(b"1\n2\n1\n", level))
    assert pieces(tmp_path / "packed") == [[1, 2, 1]]


def test_the_summary_lists_the_states_that_a_file_gave(saved):
    walk = [1, 2, 3, 4, 5, 4, 3, 2, 1]
    result = fv.committor(walk, 1, saved("2/4/5"), draws=2)
    assert "; source: 1; target: 2, 4, 5" in str(result)
    assert "number of states that follow" in result.warnings[0]
    result = fv.committor([10 * state for state in walk], 10, saved("2/40/50"), draws=2)
    assert result.read.endswith("target: 40, 50")


@pytest.mark.slow
def test_the_summary_says_what_was_read_and_a_store_keeps_it(saved, tmp_path):
    path = saved("Measured in May//note,k,from,to/x,1,a,b/y,2,b,a/z,3,b,c")
    killing = saved("state,rate/a,0.5", "killing.csv")
    effort = fv.Effort(particles=20, time=5)
    fv.qsd(path, absorbing="c", killing=killing, effort=effort, out=tmp_path / "run", seed=1)
    assert fv.resume(tmp_path / "run", time=6).read == (
        "3 states and 3 jumps; 'from' as from, 'to' as to, 'k' as value; ignored 'note' and the "
        "line 'Measured in May'; killing: 1 row ('state' as state, 'rate' as value); absorbing: c"
    )


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("from,to,rate,-", "has 4 roles"),
        ("from,too,rate", "'too' is no role"),
        ("from,from,rate", "needs a column each"),
        ("from,to", "needs a column each"),
        ("", "needs a column each"),
    ],
)
def test_bad_roles(saved, columns, message):
    with pytest.raises(fv.InputError, match=message):
        fv.qsd(saved("0 1 1/1 0 2/1 2 3"), columns=columns)


def test_roles_make_a_list_of_an_array_and_are_refused_for_what_is_no_table():
    rows = np.array([[1, 1, 0], [2, 0, 1], [3, 2, 1]])
    assert fv.qsd(rows, columns="Rate, To, From").decay_rate == pytest.approx(LEAKY)
    for model in "egg-crate", "sis":
        with pytest.raises(fv.InputError, match="--columns is for a"):
            fv.qsd(model, columns="from,to,rate")


def offered(read, *arguments, **options):
    """The --columns of each reading that a refusal offers."""
    with pytest.raises(fv.InputError) as refusal:
        read(*arguments, **options)
    return re.findall(r"--columns (\S+)  for", str(refusal.value))


def walk_table(**columns):
    """500 walks of 5 frames. Each further column is a function of the walk and the frame."""
    walk, frame = np.divmod(np.arange(2500), 5)
    made = {name: of(walk, frame) for name, of in columns.items()}
    return pd.DataFrame(made | {"state": np.ravel(short_walks())})


@pytest.mark.parametrize(
    "table",
    [
        walk_table(topic=lambda k, t: k // 50, trial=lambda k, t: k % 50),
        walk_table(mouse=lambda k, t: k // 50, session=lambda k, t: k % 50),
        walk_table(day=lambda k, t: t * t + k % 7),
        walk_table(
            trial=lambda k, t: k, energy=lambda k, t: np.sin(k * t), top=lambda k, t: np.inf
        ),
        walk_table(id=lambda k, t: [f"{n}e999" for n in k], tags=lambda k, t: [[n] for n in t]),
        walk_table(id=lambda k, t: k, time=lambda k, t: t).set_index(["id", "time"]),
        walk_table(id=lambda k, t: k).set_index("id").state,
        walk_table(id=lambda k, t: k).groupby("id").state.apply(list),
        walk_table(id=lambda k, t: k, date=lambda k, t: np.datetime64("2024-01-01") + t**2),
    ],
)
def test_runs_in_frames_of_many_kinds(table):
    assert pieces(table) == short_walks()


def test_runs_that_cannot_be_told_for_sure_are_offered(saved):
    assert "run,state" in offered(read_trajectories, walk_table(seed=lambda k, t: k % 10), "state")
    wells = saved("trial,state/1,0/1,1/1,2/1,1/1,0/2,3/2,4/2,3/2,4")
    assert offered(read_trajectories, wells) == ["run,state", "-,state"]
    log = walk_table(visitor=lambda k, t: k, stamp=lambda k, t: np.sqrt(k) + t).sort_values("stamp")
    assert "run,-,state" in offered(read_trajectories, log.rename(columns={"state": "page"}))
    assert offered(read_trajectories, saved("a,b,win/b,lose/c,b,lose/d,b,b,win")) == [
        "run,state,state",
        "state,...",
    ]
    assert offered(read_trajectories, saved("0,1,2,1,0/2,1,0,1,2"))[0] == "state,..."
    assert offered(read_trajectories, saved("id,t1,t2,cluster/1,a,b,1/2,b,b,1")) == [
        "run,state,state,-",
        "-,-,-,state",
    ]
    assert len(offered(read_trajectories, saved("id,s1,time1,s2,time2/1,a,3,b,7/2,b,4,a,9"))) == 2


def test_short_runs_and_short_first_lines(saved):
    walks = [walk[: 1 + k % 4] for k, walk in enumerate(short_walks())]
    frame = pd.DataFrame(
        [pair for walk in walks for pair in enumerate(walk)], None, ["day", "state"]
    )
    assert pieces(frame) == walks
    assert pieces(saved("3 2/1 1 2/1 2 0 1")) == [[3, 2], [1, 1, 2], [1, 2, 0, 1]]
    assert len(pieces(saved("w,x,y,z/a,b,c/a,c,b,c,a/a,b,b,c/a,c,a"))) == 5
    with pytest.raises(fv.InputError, match="promises 4 rows, but 3 follow"):
        read_matrix(saved("3 4/0 1 1/1 0 2/1 2 3"))
    with pytest.raises(fv.InputError, match="line 4: the header comes again"):
        read_trajectories(saved("state/a/b/state/b/a"))


@pytest.mark.parametrize(
    ("run", "name"), [("id", "time"), ("id", "date"), ("id", "year"), ("visit", "timestamp")]
)
def test_runs_are_never_read_backwards(run, name):
    when = (
        (lambda k, t: 2000 + t) if name == "year" else lambda k, t: [f"2024-01-0{n + 1}" for n in t]
    )
    with pytest.raises(fv.InputError, match="Sort the rows"):
        read_trajectories(walk_table(**{run: lambda k, t: k, name: when})[::-1])


def test_dates_that_skip_cut_a_trajectory():
    days = np.datetime64("2024-01-01") + np.r_[0:10, 50:60]
    for time in days, days.astype(str):
        assert pieces(pd.DataFrame({"time": time, "state": [1, 2] * 10})) == [[1, 2] * 5] * 2


@pytest.mark.parametrize("name", ["number", "jumps per year", "T", "n,prob", "No. of moves"])
def test_counts_under_any_name(saved, name):
    more = ",0.5" * name.count(",")
    path = saved(f"from,to,{name}/a,b,4{more}/b,a,3{more}/a,c,9{more}/c,a,1{more}")
    assert read_counts(path).values.data.tolist() == [4, 9, 3, 1]


def test_a_column_that_describes_each_row_is_not_added_up_in_silence(saved):
    path = saved("from,to,patient/B,A,101/B,C,101/B,C,101/A,B,101/C,B,7")
    assert offered(read_counts, path) == ["from,to,-", "from,to,count"]
    path = saved("time_step,user1_id,user2_id,distance/1,1,2,0/2,1,2,9.5/2,2,3,1/3,1,2,4")
    assert "time,from,to,-" in offered(read_graph, path)
    assert len(offered(read_matrix, saved("from,to,k,k_rev/a,b,1,2/b,c,3,0"))) == 2
    with pytest.raises(fv.InputError, match="line 3, column 3: 'NA'"):
        read_counts(saved("from,to,obs/a,b,4/b,a,NA/a,c,NA"))


@pytest.mark.parametrize("order", ["time", "pair", "two sides"])
def test_clock_times_never_become_nodes(tmp_path, order):
    stream = np.random.default_rng(0)
    pairs = np.array([stream.choice(10, 2, replace=False) for _ in range(200)])
    rows = np.column_stack(
        [20 * np.arange(200), pairs + np.array([0, 100]) * (order == "two sides")]
    )
    np.savetxt(tmp_path / "t", rows[np.lexsort(rows.T)] if order == "pair" else rows, "%d")
    assert "time,from,to" in offered(read_graph, tmp_path / "t")


def test_cross_tables(saved):
    pairs = pd.DataFrame(np.random.default_rng(0).choice([*"abc"], (99, 2)), None, ["from", "to"])
    table = pd.crosstab(pairs["from"], pairs["to"])
    forms = [table, table.reset_index(names="state"), table.reset_index(drop=True), pairs]
    forms += [pairs.groupby(["from", "to"]).size(), saved(table.T.to_csv())]
    for form in forms:
        assert read_counts(form).values.toarray().tolist() == table.to_numpy().tolist()
    with pytest.raises(fv.InputError, match="last row and column are totals"):
        read_counts(saved(pd.crosstab(pairs["from"], pairs["to"], margins=True).to_csv()))


@pytest.mark.parametrize("text", ['"","x"/"1",4/"2",5', ",0/0,4/1,5"])
def test_row_numbers_are_no_part_of_a_set(saved, text):
    assert fv.committor([1, 2, 3, 4, 5], 3, saved(text), draws=2).read.endswith("target: 4, 5")


def test_gephi_says_that_its_edges_are_directed(saved):
    graph = read_graph(saved("Source,Target,Type/a,b,Directed/b,c,Directed"))
    assert graph.read.startswith("3 nodes and 2 directed edges")


@pytest.mark.parametrize("text", ["graph [ node 1 ]", "graph [ node [ id 1 ]", "*Vertices x"])
def test_broken_graph_files(saved, text):
    with pytest.raises(fv.InputError, match="is not valid"):
        read_graph(saved(text))


@pytest.mark.slow
def test_a_long_list_of_many_words(tmp_path):
    stream = np.random.default_rng(0)
    ends, rates = stream.integers(5000, size=(2, 10**6)), stream.integers(1, 9, 10**6)
    words = np.array([f"s{k:04d}" for k in range(5000)])
    listed = {"from": words[ends[0]] + " ", "to": words[ends[1]], "rate": rates}
    pd.DataFrame(listed).to_csv(tmp_path / "list.csv", index=False)
    matrix = read_matrix(tmp_path / "list.csv")
    assert np.array_equal(matrix.labels, words)
    assert (matrix.values != sparse.csr_array((rates, ends))).nnz == 0
