"""Tensor contractions, ONNX models and operators of your own, in this process or in a daemon.

`einsum` is a replacement for `numpy.einsum`, and `plan` prepares a contraction that you run many
times. `load_model` runs ONNX models. `connect` gives the same functions, run by a daemon.

Each function lists the errors of its own arguments. Any call may also raise the following. If the
store fails and only caching suffers, the call goes on with a `RuntimeWarning`.

Raises:
    MemoryError: The work doesn't fit the memory budget, or it is past another limit.
    OSError: A file or the store can't be used.
    ConnectionError: The daemon can't be reached.
    PermissionError: The daemon refused the token or the user.
    TimeoutError: A call to the daemon ran past its deadline.
    LookupError: The daemon no longer has a `RemoteTensor` that the call uses.
"""

import pkgutil
import typing as _typing

from einloom import _autoray, _native, _openblas, _plugins
from einloom._abstract import AbstractTensor
from einloom._analysis import Accuracy, Analysis, Finding, NodeError, OutputError, Range
from einloom._backend import RemoteTensor
from einloom._compiling import CompiledCode
from einloom._connection import Connection, connect
from einloom._domains import Domain
from einloom._local import IN_PROCESS, get_num_threads, release_memory, set_num_threads
from einloom._models import EinsumReport, Model, TensorInfo, WrittenModel
from einloom._plan import Plan
from einloom._pyscf import PyscfPatch, patch_pyscf
from einloom._session import Session

# So that stubs which a user has made from proto/ are still found, as einloom.v1.
__path__ = pkgutil.extend_path(__path__, __name__)
__version__ = _native.version()

_openblas.shorten_spinning()
_plugins.register()
_session = Session(IN_PROCESS)
einsum = _session.einsum
value_and_grad = _session.value_and_grad
einsum_path = _session.einsum_path
tensordot = _session.tensordot
transpose = _session.transpose
plan = _session.plan
path_optimizer = _session.path_optimizer
load_model = _session.load_model
optimize_model = _session.optimize_model
analyse_model = _session.analyse_model
compile_model = _session.compile_model
register_domain = _session.register_domain
domain = _session.domain
abstract = _session.abstract

if not _typing.TYPE_CHECKING:  # Or a checker would pass any misspelt name.
    __getattr__ = _autoray.numpy_function

__all__ = [
    "AbstractTensor",
    "Accuracy",
    "Analysis",
    "CompiledCode",
    "Connection",
    "Domain",
    "EinsumReport",
    "Finding",
    "Model",
    "NodeError",
    "OutputError",
    "Plan",
    "PyscfPatch",
    "Range",
    "RemoteTensor",
    "TensorInfo",
    "WrittenModel",
    "abstract",
    "analyse_model",
    "compile_model",
    "connect",
    "domain",
    "einsum",
    "einsum_path",
    "get_num_threads",
    "load_model",
    "optimize_model",
    "patch_pyscf",
    "path_optimizer",
    "plan",
    "register_domain",
    "release_memory",
    "set_num_threads",
    "tensordot",
    "transpose",
    "value_and_grad",
]
