"""Random programs of scalars, loops and branches, rich in the constants and shapes that the rules look for."""

import random

INTEGERS = {"i1": 1, "i8": 8, "i32": 32, "i64": 64, "index": 64}
_WRAPPING = "addi addi addi subi subi muli muli andi ori xori minsi maxsi minui maxui".split()  # noqa: SIM905
_DIVISIONS = "divsi divsi divui remsi remsi remui floordivsi ceildivsi ceildivui".split()  # noqa: SIM905
_FLOAT_OPS = "addf addf subf mulf mulf divf maximumf minimumf".split()  # noqa: SIM905
_FLOATS = "0.0 -0.0 1.0 -1.0 2.0 0.5 4.0 3.0 0x7F800000 0xFF800000".split()  # noqa: SIM905
_INTEGER_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge".split()  # noqa: SIM905
_FLOAT_PREDICATES = "oeq one olt ole ogt oge ueq une ult ule ugt uge ord uno".split()  # noqa: SIM905
_MEMORY = "memref<16xi32>"


class Writer:
    """It writes no undefined behaviour: a divisor is positive or guarded, and a shift or a subscript is in range."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.count = [], 0
        self.values = {type: [f"%{type}_{at}" for at in range(2)] for type in (*INTEGERS, "f32")}
        self.dims = ["%index_0"]
        """The values that affine ops may use."""
        self.type = self.random.choice(["i8", "i8", "i32", "i64", "index", "i1"])

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def emit(self, text, type):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        self.values[type].append(name)
        return name

    def constant(self, value, type):
        name = self.emit(f"arith.constant {value} : {type}", type)
        return self.values[type].pop() and name

    def any_constant(self, type):
        if type == "f32":
            return self.constant(self.random.choice(_FLOATS), type)
        half = 1 << INTEGERS[type] - 1
        value = self.random.choice([0, 0, 1, 1, -1, 2, 3, 4, 7, 8, 15, 16, -8, 64, -half, half - 1])
        return self.constant((value + half) % (2 * half) - half, type)

    def value(self, type):
        pool = self.values[type]
        return pool[-1 - min(len(pool) - 1, int(self.random.expovariate(0.45)))]

    def operand(self, type):
        return self.any_constant(type) if self.random.random() < 0.4 else self.value(type)

    def some_type(self):
        return self.type if self.random.random() < 0.75 else self.random.choice(list(INTEGERS))

    def arithmetic(self):
        type, name = self.some_type(), self.random.choice(_WRAPPING)
        operands = self.random.sample([self.value(type), self.operand(type)], 2)
        self.emit(f"arith.{name} {', '.join(operands)} : {type}", type)

    def division(self):
        if (type := self.some_type()) != "i1":
            x, divisor = (
                self.value(type),
                self.constant(self.random.choice([1, 2, 2, 3, 4, 4, 6, 8, 16, 64]), type),
            )
            self.emit(f"arith.{self.random.choice(_DIVISIONS)} {x}, {divisor} : {type}", type)

    def shift(self):
        type = self.some_type()
        x, count = self.value(type), self.random.choice([0, 1, 2, 2, 3, 4, -2, -1]) % INTEGERS[type]
        name = self.random.choice(["shli", "shrsi", "shrui"])
        self.emit(f"arith.{name} {x}, {self.constant(count, type)} : {type}", type)

    def cast(self):
        source, target = self.random.sample([self.some_type(), self.random.choice(list(INTEGERS))], 2)
        if "index" in (source, target):
            names = ["index_cast", "index_castui"]
        else:
            names = ["extsi", "extui"] if INTEGERS[source] < INTEGERS[target] else ["trunci"]
        if source != target:
            self.emit(
                f"arith.{self.random.choice(names)} {self.value(source)} : {source} to {target}", target
            )

    def selection(self):
        type = self.random.choice([self.some_type()] * 3 + ["f32"])
        x, y = self.value(type), self.operand(type)
        name, predicates = ("cmpf", _FLOAT_PREDICATES) if type == "f32" else ("cmpi", _INTEGER_PREDICATES)
        self.emit(f"arith.{name} {self.random.choice(predicates)}, {x}, {y} : {type}", "i1")
        arms = self.random.choice([[x, y], [y, x], [self.operand(type), self.operand(type)]])
        self.emit(f"arith.select {self.value('i1')}, {', '.join(arms)} : {type}", type)

    def floats(self):
        if self.random.random() < 0.3:
            name = self.random.choice(["arith.negf", "arith.negf", "math.absf", "math.floor"])
            self.emit(f"{name} {self.value('f32')} : f32", "f32")
        else:
            operands = self.random.sample([self.value("f32"), self.operand("f32")], 2)
            self.emit(f"arith.{self.random.choice(_FLOAT_OPS)} {', '.join(operands)} : f32", "f32")

    def expression(self, depth=2):
        if not depth or self.random.random() < 0.2:
            return self.random.choice(["d0", "d0", "d1", str(self.random.randint(-4, 8))])
        left, number = self.expression(depth - 1), self.random.choice([2, 3, 4, 4, 8])
        operator = self.random.choice(["+", "+", "-", "*", "floordiv", "ceildiv", "mod"])
        return f"({left} {operator} {self.expression(depth - 1) if operator in '+-' else number})"

    def applied(self, kind, results):
        dims = self.random.choices(self.dims[-3:], k=2)
        return f"affine_{kind}<(d0, d1) {'->' if kind == 'map' else ':'} ({', '.join(results)})>({', '.join(dims)})"

    def affine(self):
        name = self.random.choice(["apply", "apply", "apply", "min", "max"])
        results = [self.expression() for _ in range(1 if name == "apply" else 2)]
        result = self.emit(f"affine.{name} {self.applied('map', results)}", "index")
        self.dims += [result] if name == "apply" else []

    def memory(self):
        text = f"{self.expression()} mod 16"
        place = text.replace("d0", self.dims[-1]).replace("d1", self.random.choice(self.dims))
        if self.random.random() < 0.5:
            self.emit(f"affine.load %memory[{place}] : {_MEMORY}", "i32")
        else:
            self.lines.append(f"affine.store {self.value('i32')}, %memory[{place}] : {_MEMORY}")

    def region(self, types, dialect, depth, bound=(), counter=None, first=None):
        """Its own values are forgotten at its end."""
        saved = {type: list(pool) for type, pool in self.values.items()}, list(self.dims)
        for name, type in bound:
            self.values[type].append(name)
        self.dims += [counter] if counter else []
        if first:
            first()
        self.statements(self.random.randint(0, 7), depth + 1)
        yielded = ", ".join(self.value(type) for type in types)
        self.lines.append(f"{dialect}.yield {yielded} : {', '.join(types)}")
        self.values, self.dims = saved

    def holder(self, header, types, write_regions):
        name = self.name()
        self.lines.append(f"{name}:{len(types)} = {header}")
        write_regions()
        self.lines.append("}")
        for position, type in enumerate(types):
            self.values[type].append(f"{name}#{position}")

    def loop(self, depth):
        types, counter = [self.type, self.random.choice(["i32", "f32", "index"])], self.name()
        carried = [(self.name(), type) for type in types]
        bindings = ", ".join(f"{name} = {self.value(type)}" for name, type in carried)
        tail, step = f"iter_args({bindings}) -> ({', '.join(types)}) {{", self.random.choice([1, 1, 2, 4])
        if is_affine := self.random.random() < 0.5:
            bounds = [
                self.random.choice(
                    [str(self.random.choice(numbers)), f"{word} {self.applied('map', results)}"]
                )
                for numbers, word, results in (
                    ([0, 0, -2, 4], "max", ["d0 mod 3", str(self.random.randint(-1, 2))]),
                    ([0, 1, 4, 5, 8], "min", [self.expression(1), "6"]),
                )
            ]
            header = f"affine.for {counter} = {bounds[0]} to {bounds[1]} step {step} {tail}"
        else:
            lower, upper = (self.bound(numbers) for numbers in ([0, 0, -2, 4], [0, 1, 4, 5, 8]))
            header = f"scf.for {counter} = {lower} to {upper} step {self.constant(step, 'index')} {tail}"

        def use_counter():
            if self.type != "index":
                self.emit(f"arith.index_cast {counter} : index to {self.type}", self.type)
            if not is_affine:
                self.emit(
                    f"arith.cmpi {self.random.choice(_INTEGER_PREDICATES)}, {counter}, {upper} : index", "i1"
                )

        dialect, bound = "affine" if is_affine else "scf", [*carried, (counter, "index")]
        self.holder(
            header,
            types,
            lambda: self.region(types, dialect, depth, bound, is_affine and counter, use_counter),
        )

    def bound(self, numbers):
        if self.random.random() < 0.6:
            return self.constant(self.random.choice(numbers), "index")
        return self.emit(f"arith.remsi {self.value('index')}, {self.constant(5, 'index')} : index", "index")

    def branch(self, depth):
        types, divisor = [self.type, "i32"], None
        if (kind := self.random.random()) < 0.3:
            constraint = f"{self.expression()} {self.random.choice(['>=', '>=', '=='])} 0"
            header, dialect = f"affine.if {self.applied('set', [constraint])}", "affine"
        elif kind < 0.55:
            divisor = self.value("i32")
            is_safe = self.emit(f"arith.cmpi sgt, {divisor}, {self.constant(0, 'i32')} : i32", "i1")
            header, dialect = f"scf.if {is_safe}", "scf"
        else:
            header, dialect = f"scf.if {self.operand('i1')}", "scf"

        def regions():
            divide = divisor and (lambda: self.emit(f"arith.divsi %i32_0, {divisor} : i32", "i32"))
            self.region(types, dialect, depth, first=divide)
            self.lines.append("} else {")
            self.region(types, dialect, depth)

        self.holder(f"{header} -> ({', '.join(types)}) {{", types, regions)

    def statements(self, count, depth):
        plain = [
            *[self.arithmetic] * 5,
            self.division,
            self.division,
            self.shift,
            self.cast,
            self.selection,
            self.floats,
        ]
        for _ in range(count):
            if self.has_regions and depth < 3 and self.random.random() < 0.2:
                self.random.choice([self.loop, self.loop, self.branch])(depth)
            else:
                self.random.choice(plain + [self.affine, self.affine, self.memory] * self.has_regions)()


def program(seed, has_regions):
    """A function named after the seed."""
    writer = Writer(seed)
    writer.has_regions = has_regions
    arguments = [f"{name}: {type}" for type, names in writer.values.items() for name in names]
    # An affine expression does not wrap, so its operands are kept small.
    writer.dims = [writer.emit("arith.index_cast %i8_0 : i8 to index", "index")]
    writer.statements(10 if has_regions else 16, 0)
    results = [(name, type) for type, names in writer.values.items() for name in names[2:][-4:]]
    names, types = (", ".join(items) for items in zip(*results, strict=True))
    body = "\n".join(writer.lines)
    signature = f"({', '.join(arguments)}, %memory: {_MEMORY}) -> ({types})"
    return f"func.func @f{seed}{signature} {{\n{body}\nreturn {names} : {types}\n}}\n"
