"""Short forms of DomainService's calls."""

import numpy as np

from domain_support import spec_of
from service_api import domain_pb, inline


def register(service, *args, check_only=False, **fields):
    request = {"spec": spec_of(*args, **fields), "check_only": check_only}
    return service.domains.RegisterDomain(domain_pb.RegisterDomainRequest(**request))


def get(service, name="D", version=0):
    request = domain_pb.GetDomainRequest(domain={"name": name, "version": version})
    return service.domains.GetDomain(request)


def call_request(op, *tensors, **fields):
    domain, _, name = op.rpartition(".")
    arguments = [{"tensor": inline(t) if isinstance(t, np.ndarray) else t} for t in tensors]
    use = {"domain": {"name": domain}, "name": name, **fields.pop("use", {})}
    return domain_pb.CallRequest(op=use, arguments=arguments, **fields)
