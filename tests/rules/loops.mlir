// Each function is one case. The comment before it has the ops that must be left, with a region's in brackets.

// constant constant addi muli for[addi]
func.func @invariants_leave(%n: index, %x: i32, %y: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> i32 {
    %s = arith.addi %x, %y : i32
    %p = arith.muli %s, %y : i32
    %t = arith.addi %a, %p : i32
    scf.yield %t : i32
  }
  return %r : i32
}

// mulf for[load mulf for[store]]
func.func @each_to_its_level(%m: memref<4x4xf32>, %x: f32) {
  affine.for %i = 0 to 4 {
    %v = affine.load %m[%i, 0] : memref<4x4xf32>
    affine.for %j = 0 to 4 {
      %s = arith.mulf %x, %x : f32
      %p = arith.mulf %s, %v : f32
      affine.store %p, %m[%i, %j] : memref<4x4xf32>
    }
  }
  return
}

// constant constant constant remsi for[divsi extract xori xori xori]
func.func @traps_stay_in_a_loop_that_may_not_run(%n: index, %x: i32, %y: i32, %t: tensor<2xi32>) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x) -> i32 {
    %q = arith.divsi %x, %y : i32
    %e = tensor.extract %t[%n] : tensor<2xi32>
    %c7 = arith.constant 7 : i32
    %safe = arith.remsi %x, %c7 : i32
    %0 = arith.xori %a, %q : i32
    %1 = arith.xori %0, %e : i32
    %2 = arith.xori %1, %safe : i32
    scf.yield %2 : i32
  }
  return %r : i32
}

// divsi for[addi]
func.func @a_division_leaves_a_loop_that_runs(%x: i32, %y: i32) -> i32 {
  %r = affine.for %i = 0 to 3 iter_args(%a = %x) -> i32 {
    %q = arith.divsi %x, %y : i32
    %s = arith.addi %a, %q : i32
    affine.yield %s : i32
  }
  return %r : i32
}

// constant cmpi for[if[divui addi][]] for[assert divui addi]
func.func @guarded_divisions_stay(%x: i32, %y: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %safe = arith.cmpi ne, %y, %zero : i32
  %r = affine.for %i = 0 to 3 iter_args(%a = %x) -> i32 {
    %b = scf.if %safe -> i32 {
      %q = arith.divui %x, %y : i32
      %s = arith.addi %a, %q : i32
      scf.yield %s : i32
    } else {
      scf.yield %a : i32
    }
    affine.yield %b : i32
  }
  %t = affine.for %i = 0 to 3 iter_args(%a = %r) -> i32 {
    cf.assert %safe, "no divisor"
    %q = arith.divui %x, %y : i32
    %s = arith.addi %a, %q : i32
    affine.yield %s : i32
  }
  return %t : i32
}

// for[load addi store load store]
func.func @memory_keeps_its_order(%m: memref<2xi32>, %x: i32) {
  affine.for %i = 0 to 3 {
    %a = affine.load %m[0] : memref<2xi32>
    %b = arith.addi %a, %x : i32
    affine.store %b, %m[0] : memref<2xi32>
    %c = affine.load %m[0] : memref<2xi32>
    affine.store %c, %m[1] : memref<2xi32>
  }
  return
}

// store
func.func @constant_branches(%m: memref<i32>, %x: i32, %y: i32) -> i32 {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %less = arith.cmpi slt, %c2, %c3 : index
  %r = scf.if %less -> i32 {
    %s = scf.index_switch %c3 -> i32
    case 2 { scf.yield %y : i32 }
    default {
      memref.store %x, %m[] : memref<i32>
      %sum = arith.addi %x, %y : i32
      scf.yield %sum : i32
    }
    scf.yield %s : i32
  } else {
    scf.yield %x : i32
  }
  %never = arith.cmpi eq, %c2, %c3 : index
  scf.if %never {
    memref.store %y, %m[] : memref<i32>
  }
  %d = arith.subi %r, %y : i32
  return %d : i32
}

// constant store muli
func.func @zero_and_one_trips(%m: memref<8xi32>, %n: index, %x: i32) -> i32 {
  %c4 = arith.constant 4 : index
  %a = scf.for %i = %n to %n step %c4 iter_args(%s = %x) -> i32 {
    memref.store %s, %m[%i] : memref<8xi32>
    %t = arith.addi %s, %s : i32
    scf.yield %t : i32
  }
  %b = affine.for %i = 5 to 8 step 3 iter_args(%s = %a) -> i32 {
    memref.store %s, %m[%i] : memref<8xi32>
    %t = arith.muli %s, %s : i32
    affine.yield %t : i32
  }
  %no = arith.constant false
  %c = scf.while (%s = %b) : (i32) -> i32 {
    scf.condition(%no) %s : i32
  } do {
  ^bb0(%s: i32):
    scf.yield %x : i32
  }
  return %c : i32
}

//
func.func @empty_loops(%n: index, %x: i32, %y: i32, %c: i1) -> (i32, i32, i32) {
  %c1 = arith.constant 1 : index
  scf.for %i = %c1 to %n step %c1 {
    affine.for %j = 0 to 9 {}
    scf.if %c {}
  }
  %r:2 = scf.for %i = %c1 to %n step %c1 iter_args(%a = %x, %b = %y) -> (i32, i32) {
    %s = arith.muli %b, %a : i32
    scf.yield %a, %s : i32, i32
  }
  %last = affine.for %i = 0 to 9 iter_args(%a = %x) -> i32 {
    affine.yield %y : i32
  }
  %same = scf.if %c -> i32 { scf.yield %x : i32 } else { scf.yield %x : i32 }
  return %r#0, %last, %same : i32, i32, i32
}

// constant for[] while[cmpi][addi]
func.func @what_may_not_run_or_end_stays(%n: index, %x: index) -> index {
  %c1 = arith.constant 1 : index
  %r = scf.for %i = %c1 to %n step %c1 iter_args(%a = %n) -> index {
    scf.yield %x : index
  }
  %unused = scf.while (%s = %c1) : (index) -> index {
    %more = arith.cmpi slt, %s, %n : index
    scf.condition(%more) %s : index
  } do {
  ^bb0(%s: index):
    %t = arith.addi %s, %c1 : index
    scf.yield %t : index
  }
  return %r : index
}

// constant constant constant constant for[shrui store]
func.func @ranges_of_counters(%m: memref<8xindex>) {
  %c0 = arith.constant 0 : index
  %c2 = arith.constant 2 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c0 to %c8 step %c2 {
    %same = arith.remsi %i, %c8 : index
    %half = arith.divsi %i, %c2 : index
    %odd = arith.remsi %i, %c2 : index
    %even = arith.cmpi eq, %odd, %c0 : index
    scf.if %even {
      memref.store %half, %m[%same] : memref<8xindex>
    }
  }
  return
}

// constant constant for[store]
func.func @a_counter_is_below_its_bound(%m: memref<index>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %inside = arith.cmpi slt, %i, %n : index
    scf.if %inside {
      memref.store %i, %m[] : memref<index>
    }
  }
  return
}

// constant
func.func @a_dead_loop_proves_nothing(%m: memref<i1>) -> i1 {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c5 = arith.constant 5 : index
  scf.for %i = %c5 to %c3 step %c1 {
    %j = arith.muli %i, %c1 : index
    %inside = arith.cmpi slt, %j, %c3 : index
    memref.store %inside, %m[] : memref<i1>
  }
  %less = arith.cmpi slt, %c5, %c3 : index
  return %less : i1
}

// constant constant for[cmpi store]
func.func @unsigned_bounds_give_no_range(%m: memref<i1>) {
  %low = arith.constant 120 : i8
  %high = arith.constant -120 : i8
  scf.for unsigned %i = %low to %high step %low : i8 {
    %less = arith.cmpi slt, %i, %low : i8
    memref.store %less, %m[] : memref<i1>
  }
  return
}

// apply
func.func @applies_compose(%i: index, %n: index) -> (index, index) {
  %a = affine.apply affine_map<(d0)[s0] -> (d0 * 8 + s0)>(%i)[%n]
  %b = affine.apply affine_map<(d0)[s0] -> ((d0 - s0) floordiv 4)>(%a)[%n]
  %c = affine.apply affine_map<(d0) -> (d0 + 1)>(%b)
  %d = affine.apply affine_map<(d0) -> (d0 floordiv 2)>(%c)
  return %c, %d : index, index
}

// for[for[load store]]
func.func @tiles(%m: memref<4x4xi32>, %flat: memref<16xi32>) {
  affine.for %i = 0 to 16 step 4 {
    affine.for %j = 0 to min affine_map<(d0) -> (4, 16 - d0)>(%i) {
      %k = affine.apply affine_map<(d0, d1) -> (d0 + d1)>(%i, %j)
      %v = affine.load %flat[%k mod 16] : memref<16xi32>
      affine.if affine_set<(d0) : (d0 >= 0, 15 - d0 >= 0)>(%k) {
        affine.store %v, %m[%k floordiv 4, %k mod 4] : memref<4x4xi32>
      }
    }
  }
  return
}

// apply apply
func.func @unknown_operands_keep_their_divisions(%i: index, %n: index) -> (index, index) {
  %a = affine.apply affine_map<(d0) -> (d0 mod 8)>(%i)
  %b = affine.apply affine_map<(d0)[s0] -> (d0 floordiv (s0 * s0 + 1))>(%i)[%n]
  return %a, %b : index, index
}

// constant for[region[addi store]]
func.func @nothing_leaves_an_opaque_region(%m: memref<i32>, %x: i32) {
  %one = arith.constant 1 : i32
  affine.for %i = 0 to 2 {
    scf.execute_region {
      %s = arith.addi %x, %one : i32
      memref.store %s, %m[] : memref<i32>
      scf.yield
    }
  }
  return
}

// constant addi insert
func.func @elements_and_extents(%t: tensor<4xindex>, %x: index, %i: index) -> tensor<4xindex> {
  %c0 = arith.constant 0 : index
  %loose = tensor.cast %t : tensor<4xindex> to tensor<?xindex>
  %n = tensor.dim %loose, %c0 : tensor<?xindex>
  %back = tensor.cast %loose : tensor<?xindex> to tensor<4xindex>
  %a = tensor.insert %x into %back[%i] : tensor<4xindex>
  %y = tensor.extract %a[%i] : tensor<4xindex>
  %s = arith.addi %y, %n : index
  %b = tensor.insert %s into %a[%i] : tensor<4xindex>
  return %b : tensor<4xindex>
}

// for[apply region[apply store]]
func.func @nothing_is_composed_into_an_opaque_region(%m: memref<index>) {
  affine.for %i = 0 to 4 {
    %a = affine.apply affine_map<(d0) -> (d0 + 1)>(%i)
    scf.execute_region {
      %b = affine.apply affine_map<(d0) -> (d0 mod 8)>(%a)
      memref.store %b, %m[] : memref<index>
      scf.yield
    }
  }
  return
}

// apply apply apply
func.func @a_shared_division_is_done_once(%i: index, %j: index) -> (index, index) {
  %q = affine.apply affine_map<(d0) -> (d0 floordiv 7)>(%i)
  %a = affine.apply affine_map<(d0, d1) -> (d0 + d1)>(%q, %j)
  %b = affine.apply affine_map<(d0, d1) -> (d0 - d1)>(%q, %j)
  return %a, %b : index, index
}

// for[for[store]]
func.func @a_greatest_bound_is_no_subscript(%m: memref<8xi32>, %x: i32) {
  affine.for %i = 0 to 4 {
    affine.for %j = max affine_map<(d0) -> (d0, 2)>(%i) to 8 step 8 {
      affine.store %x, %m[%j] : memref<8xi32>
    }
  }
  return
}

// for[apply store]
func.func @a_counter_never_becomes_a_symbol(%m: memref<24xi32>, %x: i32) {
  %zero = arith.constant 0 : index
  affine.for %i = 0 to 8 {
    %same = arith.addi %i, %zero : index
    %k = affine.apply affine_map<()[s0] -> (s0 * 3)>()[%same]
    memref.store %x, %m[%k] : memref<24xi32>
  }
  return
}

// for[apply min store]
func.func @a_counter_stays_a_symbol_of_a_product(%m: memref<40xi32>, %x: i32) {
  affine.for %i = 0 to 4 {
    %least = affine.min affine_map<(d0) -> (d0 * 3, 100)>(%i)
    %k = affine.apply affine_map<(d0)[s0] -> (d0 * s0)>(%i)[%least]
    memref.store %x, %m[%k] : memref<40xi32>
  }
  return
}

// constant
func.func @a_number_needs_no_type() -> i64 {
  %five = arith.constant 5
  %r = arith.muli %five, %five : i64
  return %r : i64
}

// constant case[add][multiply] add
func.func @stablehlo_regions(%x: tensor<f32>, %i: tensor<i32>) -> tensor<f32> {
  %a = "stablehlo.case"(%i) ({
    %k = stablehlo.constant dense<3.0> : tensor<f32>
    %s = stablehlo.add %x, %k : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }, {
    %k = stablehlo.constant dense<3.0> : tensor<f32>
    %s = stablehlo.multiply %x, %k : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }) : (tensor<i32>) -> tensor<f32>
  %no = stablehlo.constant dense<false> : tensor<i1>
  %b = "stablehlo.if"(%no) ({
    stablehlo.return %x : tensor<f32>
  }, {
    %s = stablehlo.add %a, %x : tensor<f32>
    stablehlo.return %s : tensor<f32>
  }) : (tensor<i1>) -> tensor<f32>
  return %b : tensor<f32>
}
