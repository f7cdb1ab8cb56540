// Each function is run on small random integers, by the interpreter and as native code.

func.func @counted(%n: index, %x: i32) -> (i32, i32) {
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %r:2 = scf.for %i = %c1 to %n step %c3 iter_args(%a = %x, %b = %x) -> (i32, i32) {
    %k = arith.index_cast %i : index to i32
    %s = arith.addi %b, %k : i32
    scf.yield %s, %a : i32, i32
  }
  return %r#0, %r#1 : i32, i32
}

func.func @narrow_counter(%n: i8) -> (i8, i8) {
  %low = arith.constant -3 : i8
  %one = arith.constant 1 : i8
  %signed = scf.for %i = %low to %n step %one iter_args(%a = %one) -> (i8) : i8 {
    %s = arith.addi %a, %i : i8
    scf.yield %s : i8
  }
  %unsigned = scf.for unsigned %i = %n to %low step %one iter_args(%a = %one) -> (i8) : i8 {
    %s = arith.addi %a, %one : i8
    scf.yield %s : i8
  }
  return %signed, %unsigned : i8, i8
}

func.func @branches(%n: index, %x: i32) -> (i32, i32) {
  %one = arith.constant 1 : i32
  %last = scf.while (%a = %x) : (i32) -> i32 {
    %more = arith.cmpi sgt, %a, %one : i32
    %half = arith.shrsi %a, %one : i32
    scf.condition(%more) %half : i32
  } do {
  ^bb0(%b: i32):
    scf.yield %b : i32
  }
  %picked = scf.index_switch %n -> i32
  case 2 { scf.yield %x : i32 }
  case -1 { scf.yield %last : i32 }
  default { scf.yield %one : i32 }
  %same = arith.cmpi eq, %picked, %one : i32
  cf.cond_br %same, ^end(%last : i32), ^other
^other:
  cf.br ^end(%x : i32)
^end(%r: i32):
  return %picked, %r : i32, i32
}

func.func @triangle(%m: memref<6x6xi32>, %n: index) {
  affine.for %i = 0 to min affine_map<()[s0] -> (6, s0)>()[%n] {
    affine.for %j = affine_map<(d0) -> (d0)>(%i) to 6 step 2 {
      %v = affine.load %m[5 - %j, (%i + symbol(%n)) mod 6] : memref<6x6xi32>
      affine.if affine_set<(d0, d1) : (d0 + d1 - 3 >= 0, d1 mod 2 == 0)>(%i, %j) {
        affine.store %v, %m[%i, %j] : memref<6x6xi32>
      } else {
        affine.store %v, %m[%j floordiv 2, 0] : memref<6x6xi32>
      }
    }
  }
  return
}

func.func @views(%m: memref<4x6xi32>, %x: i32) -> i32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %row = memref.subview %m[2, 1] [1, 3] [1, 2] : memref<4x6xi32> to memref<3xi32, strided<[2], offset: 13>>
  %saved = memref.alloc() : memref<3xi32>
  memref.copy %row, %saved : memref<3xi32, strided<[2], offset: 13>> to memref<3xi32>
  linalg.fill ins(%x : i32) outs(%row : memref<3xi32, strided<[2], offset: 13>>)
  %flat = memref.collapse_shape %m [[0, 1]] : memref<4x6xi32> into memref<24xi32>
  %sum = scf.parallel (%i) = (%c0) to (%c3) step (%c1) init (%x) -> i32 {
    %v = memref.load %saved[%i] : memref<3xi32>
    memref.store %v, %flat[%i] : memref<24xi32>
    scf.reduce(%v : i32) {
    ^bb0(%a: i32, %b: i32):
      %s = arith.addi %a, %b : i32
      scf.reduce.return %s : i32
    }
  }
  return %sum : i32
}

func.func @pieces(%t: tensor<4x6xi32>, %x: i32) -> tensor<7x9xi32> {
  %c1 = arith.constant 1 : index
  %row = tensor.extract_slice %t[%c1, 0] [1, 3] [1, 2] : tensor<4x6xi32> to tensor<3xi32>
  %a = tensor.insert_slice %row into %t[1, 5] [3, 1] [1, 1] : tensor<3xi32> into tensor<4x6xi32>
  %b = tensor.insert %x into %a[%c1, %c1] : tensor<4x6xi32>
  %splat = tensor.splat %x : tensor<1x6xi32>
  %c = tensor.concat dim(0) %b, %splat : (tensor<4x6xi32>, tensor<1x6xi32>) -> tensor<5x6xi32>
  %r = tensor.pad %c low[2, 1] high[0, 2] {
  ^bb0(%i: index, %j: index):
    %k = arith.subi %i, %j : index
    %v = arith.index_cast %k : index to i32
    tensor.yield %v : i32
  } : tensor<5x6xi32> to tensor<7x9xi32>
  return %r : tensor<7x9xi32>
}

func.func @structured(%t: tensor<3x40xi32>, %o: tensor<3xi32>, %p: tensor<3xi32>) -> (tensor<3xi32>, tensor<3xi32>) {
  %best, %place = linalg.reduce ins(%t, %t : tensor<3x40xi32>, tensor<3x40xi32>) outs(%o, %p : tensor<3xi32>, tensor<3xi32>) dimensions = [1]
    (%v: i32, %w: i32, %most: i32, %count: i32) {
      %better = arith.cmpi sge, %v, %most : i32
      %m = arith.select %better, %v, %most : i32
      %step = arith.extui %better : i1 to i32
      %c = arith.addi %count, %step : i32
      linalg.yield %m, %c : i32, i32
    }
  %less = linalg.reduce { arith.subi } ins(%t : tensor<3x40xi32>) outs(%best : tensor<3xi32>) dimensions = [1]
  %empty = tensor.empty() : tensor<3xi32>
  %r = linalg.map { arith.subi } ins(%less, %place : tensor<3xi32>, tensor<3xi32>) outs(%empty : tensor<3xi32>)
  return %place, %r : tensor<3xi32>, tensor<3xi32>
}

func.func @products(%a: memref<3x2xi8>, %b: memref<4x3xi8>, %c: memref<2x4xi32>) {
  linalg.matmul indexing_maps = [affine_map<(i, j, k) -> (k, i)>, affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>]
    ins(%a, %b : memref<3x2xi8>, memref<4x3xi8>) outs(%c : memref<2x4xi32>)
  return
}

func.func @windows(%x: tensor<2x7x6x3xf32>, %w: tensor<2x3x3x4xf32>, %o: tensor<2x3x2x4xf32>, %i: tensor<1x4x5x2xi32>,
                   %d: tensor<2x2x2x3xi32>, %p: tensor<1x3x4x2x3xi32>, %q: tensor<1x3x4x2xi32>)
    -> (tensor<2x3x2x4xf32>, tensor<1x3x4x2x3xi32>, tensor<1x3x4x2xi32>) {
  %a = linalg.conv_2d_nhwc_hwcf {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<2> : tensor<2xi64>}
    ins(%x, %w : tensor<2x7x6x3xf32>, tensor<2x3x3x4xf32>) outs(%o : tensor<2x3x2x4xf32>) -> tensor<2x3x2x4xf32>
  %b = linalg.depthwise_conv_2d_nhwc_hwcm ins(%i, %d : tensor<1x4x5x2xi32>, tensor<2x2x2x3xi32>)
    outs(%p : tensor<1x3x4x2x3xi32>) -> tensor<1x3x4x2x3xi32>
  %window = tensor.empty() : tensor<2x2xi32>
  %c = linalg.pooling_nhwc_max_unsigned ins(%i, %window : tensor<1x4x5x2xi32>, tensor<2x2xi32>)
    outs(%q : tensor<1x3x4x2xi32>) -> tensor<1x3x4x2xi32>
  return %a, %b, %c : tensor<2x3x2x4xf32>, tensor<1x3x4x2x3xi32>, tensor<1x3x4x2xi32>
}

func.func @wide(%x: i64, %y: i64) -> (i64, i64, i64, i64, i64, i64) {
  %big = arith.constant 6148914691236517205 : i64
  %z = arith.muli %x, %big : i64
  %a, %b = arith.mulsi_extended %z, %y : i64
  %c, %d = arith.mului_extended %z, %y : i64
  %e, %carry = arith.addui_extended %z, %y : i64, i1
  %f = arith.extui %carry : i1 to i64
  return %a, %b, %c, %d, %e, %f : i64, i64, i64, i64, i64, i64
}

func.func @quantized(%x: tensor<1x5x5x2xi8>, %w: tensor<3x2x2x2xi8>, %d: tensor<2x2x3x2xi8>, %bias: tensor<3xi32>, %more: tensor<6xi32>)
    -> (tensor<1x3x4x3xi8>, tensor<1x2x3x6xi32>, tensor<1x3x4x3xi8>, tensor<1x3x4x3xi8>, tensor<1x3x3xi32>) {
  %one = "tosa.const"() <{values = dense<1> : tensor<1xi8>}> : () -> tensor<1xi8>
  %two = "tosa.const"() <{values = dense<-2> : tensor<1xi8>}> : () -> tensor<1xi8>
  %zero = "tosa.const"() <{values = dense<0> : tensor<1xi32>}> : () -> tensor<1xi32>
  %scale = "tosa.const"() <{values = dense<[1073741824, 1500000000, 2000000000]> : tensor<3xi32>}> : () -> tensor<3xi32>
  %shift = "tosa.const"() <{values = dense<[30, 32, 33]> : tensor<3xi8>}> : () -> tensor<3xi8>
  %sums = tosa.conv2d %x, %w, %bias, %one, %two {acc_type = i32, pad = array<i64: 1, 0, 0, 1>, stride = array<i64: 2, 1>, dilation = array<i64: 1, 2>}
    : (tensor<1x5x5x2xi8>, tensor<3x2x2x2xi8>, tensor<3xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x3x4x3xi32>
  %a = tosa.rescale %sums, %scale, %shift, %zero, %one {input_unsigned = false, output_unsigned = false, per_channel = true, rounding_mode = DOUBLE_ROUND, scale32 = true}
    : (tensor<1x3x4x3xi32>, tensor<3xi32>, tensor<3xi8>, tensor<1xi32>, tensor<1xi8>) -> tensor<1x3x4x3xi8>
  %b = tosa.depthwise_conv2d %a, %d, %more, %one, %two {acc_type = i32, pad = array<i64: 0, 0, 0, 0>, stride = array<i64: 1, 1>, dilation = array<i64: 1, 1>}
    : (tensor<1x3x4x3xi8>, tensor<2x2x3x2xi8>, tensor<6xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x2x3x6xi32>
  %c = tosa.avg_pool2d %a, %one, %two {acc_type = i32, kernel = array<i64: 3, 2>, pad = array<i64: 1, 1, 0, 1>, stride = array<i64: 1, 1>}
    : (tensor<1x3x4x3xi8>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x3x4x3xi8>
  %turned = tosa.reverse %a {axis = 2 : i32} : (tensor<1x3x4x3xi8>) -> tensor<1x3x4x3xi8>
  %e = tosa.max_pool2d %turned {kernel = array<i64: 2, 2>, pad = array<i64: 1, 0, 0, 1>, stride = array<i64: 1, 1>} : (tensor<1x3x4x3xi8>) -> tensor<1x3x4x3xi8>
  %f = tosa.argmax %a {axis = 2 : i32} : (tensor<1x3x4x3xi8>) -> tensor<1x3x3xi32>
  return %a, %b, %c, %e, %f : tensor<1x3x4x3xi8>, tensor<1x2x3x6xi32>, tensor<1x3x4x3xi8>, tensor<1x3x4x3xi8>, tensor<1x3x3xi32>
}

func.func @moves(%x: tensor<2x3xi32>) -> tensor<3x4xi32> {
  %times = tosa.const_shape {values = dense<[2, 1]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %start = tosa.const_shape {values = dense<[1, 0]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %size = tosa.const_shape {values = dense<[3, 4]> : tensor<2xindex>} : () -> !tosa.shape<2>
  %sums = tosa.reduce_sum %x {axis = 1 : i32} : (tensor<2x3xi32>) -> tensor<2x1xi32>
  %joined = tosa.concat %sums, %x {axis = 1 : i32} : (tensor<2x1xi32>, tensor<2x3xi32>) -> tensor<2x4xi32>
  %tiled = tosa.tile %joined, %times : (tensor<2x4xi32>, !tosa.shape<2>) -> tensor<4x4xi32>
  %r = tosa.slice %tiled, %start, %size : (tensor<4x4xi32>, !tosa.shape<2>, !tosa.shape<2>) -> tensor<3x4xi32>
  return %r : tensor<3x4xi32>
}
