"""`auto`: `exact` where that is cheap, and otherwise `plain` or `stratified`."""

from cluster.resources import Resources
from flemingviot.methods.exact import Exact
from flemingviot.methods.method import Method, Route
from flemingviot.runs.execution import Run
from flemingviot.runs.result import Result


class Auto(Method):
    name = "auto"

    def start(self, route: Route, resources: Resources) -> Result | Run:
        effort, common = self.budget, (self.seed, self.budget, self.inputs)
        is_sized = effort.particles or effort.time
        if effort.shards == 1 and not is_sized and (result := Exact(*common).attempt(route, True)):
            return result
        # Only now, as an exact answer should not wait for them to load.
        from flemingviot.methods.fleming_viot.method import Plain
        from flemingviot.methods.fleming_viot.pilot import why_stratify

        plain = Plain(*common)
        prepared = route.prepare(plain)
        if (
            is_sized
            or self.inputs.get("monitor")
            or not (reason := why_stratify(plain, prepared, resources))
        ):
            return route.run(plain, prepared)
        from flemingviot.methods.stratified.method import Stratified

        return Stratified(*common, chosen_because=reason).start(route, resources)
