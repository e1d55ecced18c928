"""Every private part of numba and llvmlite that `streamdet/compiling/` uses. Start here to upgrade numba.

Private is what their manuals do not describe as an interface, even if one of their examples shows it. The
public parts in use are `njit` with `cache`, `error_model` and `forceinline`; `typeof`; `overload`,
`register_jitable`, `type_callable`, `lower_builtin` and `register_model`; the numeric and array types; and
llvmlite's builder, types and `add_symbol`. llvmlite plans to drop typed pointers, which `as_pointer` makes.
simd.py and elementary.py are plain NumPy, and use neither library.

`PARTS` has each name with its parameters, and the tests below it have the behaviours that no name shows.
If all of these pass, tests/engine/test_uncompiled.py then checks the machine code as a whole.
"""

import ast
import inspect
import operator
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import streamdet
from streamdet.compiling import jit
from streamdet.compiling.cache import CachedFunction

pytestmark = pytest.mark.skipif(not jit.available(), reason="numba is absent or switched off")

PACKAGE = Path(streamdet.__file__).parent
# Each is spelt as the source spells it, and has the parameters that we pass, or None if we do not call it.
PARTS = {
    # cache.py and routine.py: keeping machine code, loading it without the compiler, and calling it.
    "numba.config.CACHE_DIR": None,
    "dispatcher.stats.cache_path": None,
    "dispatcher._cache._load_overload": "sig target_context",
    "dispatcher.targetctx": None,
    "dispatcher.compile": "sig",
    "dispatcher.overloads": None,
    "code.entry_point": None,
    # cache.py: storing machine code without its bitcode.
    "dispatcher._cache.save_overload": "sig data",
    "code.fndesc.llvm_cpython_wrapper_name": None,
    "code.library._shared_module": None,
    # extending.py: typing a function of any number of arguments.
    "AbstractTemplate": "context",
    "infer_global": "val typ",
    "template.context": None,
    "types.Function.__init__": "self template",
    "types.VarArg.__init__": "self dtype",
    "types.unliteral": "lit_type",
    # compiler.py: calling one of several functions by its number.
    "typing.resolve_value_type": "val",
    "typing.resolve_function_type": "func args kws",
    "typing.unify_types": "typelist",
    "context.typing_context": None,
    "context.get_function": "fn sig",
    "context.get_value_type": "ty",
    "cgutils.alloca_once": "builder ty",
    # compiler.py: calling Python from machine code.
    "context.get_python_api": "builder",
    "context.call_conv.return_exc": "builder",
    "python.pyobj": None,
    "python.call": "callee args",
    "python.decref": "obj",
    "python.long_from_longlong": "ival",
    "python.tuple_pack": "items",
    "cgutils.if_unlikely": "builder pred",
    "cgutils.is_null": "builder val",
    "builder.module.globals": None,
    # vectors.py and twins.py: vector types, and their operations.
    "models.PrimitiveModel": "dmm fe_type be_type",
    "types.SimpleIteratorType.__init__": "self name yield_type",
    "context.cast": "builder val fromty toty",
    "context.codegen": "",
    "codegen.magic_tuple": "",
    "cgutils.get_or_insert_function": "module fnty name",
    "vector.element.intrinsic_name": None,
    # Those two and compiler.py: the insides of an array.
    "context.make_array": "typ",
    "context.populate_array": "arr",
    "context.get_abi_sizeof": "ty",
    "context.get_data_type": "ty",
    "cgutils.get_item_pointer": "context builder aryty ary inds",
    "cgutils.unpack_tuple": "builder tup",
    "array.data": None,
    "array.itemsize": None,
    "array.shape": None,
    "array.strides": None,
    "array._getvalue": "",
}


def second(values):
    return values[1:][0]


@pytest.fixture(scope="module")
def cached(tmp_path_factory):
    """`second` as the package compiles it, in a cache of its own."""
    import numba

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(numba.config, "CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        made = CachedFunction(second)
        made.dispatcher.compile((numba.float64[::1],))
        yield made


@pytest.fixture(scope="module")
def owners(cached):
    """The objects that `PARTS` names. Each is made when asked for, so one that is gone fails only its own."""

    def imported(module, name):
        return lambda: getattr(__import__(module, fromlist=[name]), name)

    def builder():
        from llvmlite import ir

        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "empty")
        return ir.IRBuilder(function.append_basic_block())

    def context():
        return cached.dispatcher.targetctx

    def array():
        kind = cached.dispatcher.signatures[0][0]
        return context().make_array(kind)(context(), builder())

    def template():
        abstract = imported("numba.core.typing.templates", "AbstractTemplate")()
        return type("Concrete", (abstract,), {})(context().typing_context)

    return {
        "numba": lambda: __import__("numba"),
        "types": imported("numba", "types"),
        "cgutils": imported("numba.core", "cgutils"),
        "models": imported("numba.extending", "models"),
        "AbstractTemplate": imported("numba.core.typing.templates", "AbstractTemplate"),
        "infer_global": imported("numba.core.typing.templates", "infer_global"),
        "template": template,
        "dispatcher": lambda: cached.dispatcher,
        "code": lambda: next(iter(cached.dispatcher.overloads.values())),
        "context": context,
        "codegen": lambda: context().codegen(),
        "typing": lambda: context().typing_context,
        "python": lambda: context().get_python_api(builder()),
        "builder": builder,
        "array": array,
        "vector": lambda: SimpleNamespace(element=imported("llvmlite.ir", "FloatType")()()),
    }


@pytest.mark.parametrize("name", PARTS)
def test_the_part_is_still_there(name, owners):
    owner, _, path = name.partition(".")
    part = operator.attrgetter(path)(owners[owner]()) if path else owners[owner]()
    if PARTS[name] is not None:
        passed, signature = PARTS[name].split(), inspect.signature(part)
        assert list(signature.parameters)[: len(passed)] == passed, f"{name} now takes {signature}"
        assert _accepts(signature, len(passed)), f"{name} now needs more: {signature}"


def _accepts(signature, count):
    rest = list(signature.parameters.values())[count:]
    return all(each.default is not each.empty or each.kind == each.VAR_KEYWORD for each in rest)


def test_the_list_is_complete():
    sources = {path: path.read_text() for path in PACKAGE.rglob("*.py")}
    users = [path for path, text in sources.items() if re.search(r"(from|import) (numba|llvmlite)\b", text)]
    assert {path.parent.name for path in users} == {"compiling"}
    private = "cgutils|context|typing|python|dispatcher|models|array|template"
    used = set()
    for node in (node for path in users for node in ast.walk(ast.parse(sources[path]))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("numba.core"):
            used |= {alias.name for alias in node.names} - {"cgutils"}
        elif isinstance(node, ast.Attribute):
            used.update(re.findall(rf"^(?:self\.)?((?:{private})\.\w+)$", ast.unparse(node)))
    assert used - {".".join(name.split(".")[:2]) for name in PARTS} == set()


def test_the_options_nrt_and_no_cfunc_wrapper_leave_out_reference_counts_and_the_c_wrapper():
    import numba

    def code(**options):
        compiled = numba.njit("f8(f8[::1])", **options)(second)
        return compiled.inspect_llvm(compiled.signatures[0])

    usual, ours = code(), code(**jit.OPTIONS)
    for mark in ("NRT_", "@cfunc."):
        assert mark in usual
        assert mark not in ours


def test_the_cache_is_in_cache_dir_in_nbi_and_nbc_files_named_after_the_function(cached):
    assert cached.folder.is_relative_to(cached.root)
    assert [each.suffix for each in cached._files()] == [".nbc", ".nbi"]
    assert cached._files() == sorted(cached.folder.iterdir())


def test_load_overload_gives_an_entry_point_that_takes_read_only_arrays_unchecked(cached):
    values = np.array([1.0, 2.0])
    values.flags.writeable = False
    fresh = CachedFunction(second).dispatcher
    code = fresh._cache._load_overload(cached.dispatcher.signatures[0], fresh.targetctx)
    assert code.entry_point(values) == 2


def first(values):
    return values[0]


def test_the_shared_module_is_what_is_stored_as_bitcode_and_loading_needs_only_its_wrapper(
    tmp_path, monkeypatch
):
    import numba

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    signature = (numba.float64[::1],)
    CachedFunction(first).compile(signature)
    code = CachedFunction(first).load(signature)
    assert len(list(code.library._shared_module.functions)) == 1
    assert code.entry_point(np.array([3.0])) == 3


def test_njit_raises_runtime_error_where_it_has_no_folder_for_the_cache():
    import numba

    with pytest.raises(RuntimeError):
        numba.njit(cache=True)(eval("lambda: 0"))  # It has no file, and so no folder.


def test_magic_tuple_ends_with_the_processors_features(owners):
    _, _, features = owners["codegen"]().magic_tuple()
    assert all(each[0] in "+-" for each in features.split(",") if each)


def test_populate_array_takes_the_fields_that_we_name():
    from numba.np.arrayobj import populate_array

    expected = ["array", "data", "shape", "strides", "itemsize", "meminfo"]
    assert list(inspect.signature(populate_array).parameters)[:6] == expected


def test_a_count_ends_where_range_does():
    """`vectors.py` lowers "iternext" itself, to a pair of the item and whether there is one."""
    import numba

    from streamdet.compiling import compiler
    from streamdet.compiling.simd import upto

    def total(count):
        result = 0
        for index in upto(count):
            result += index + 1
        return result

    compiler.register_all()
    assert list(map(numba.njit(total), (-1, 0, 1, 4))) == [0, 0, 1, 10]


def test_intrinsic_name_is_the_suffix_of_llvms_functions():
    from llvmlite import ir

    assert (ir.FloatType().intrinsic_name, ir.DoubleType().intrinsic_name) == ("f32", "f64")
