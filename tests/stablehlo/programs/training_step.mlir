module @jit_training_step attributes {mhlo.num_partitions = 4 : i32, mhlo.num_replicas = 1 : i32} {
  sdy.mesh @mesh = <["dp"=2, "tp"=2]> {stablehlo.mesh = {axes = [{name = "dp", size = 2 : i64}, {name = "tp", size = 2 : i64}]}}
  func.func public @main(%arg0: tensor<16xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}]>}, %arg1: tensor<16x3x2x8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}, {"tp"}, {}]>}, %arg2: tensor<11x16xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}, %arg3: tensor<16x12xf32> {sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>}, %arg4: tensor<4x20xi32> {sdy.sharding = #sdy.sharding<@mesh, [{"dp"}, {}]>}) -> (tensor<f32> {jax.result_info = "result[0]", sdy.sharding = #sdy.sharding<@mesh, []>}, tensor<16xf32> {jax.result_info = "result[1]['gain']", sdy.sharding = #sdy.sharding<@mesh, [{}]>}, tensor<16x3x2x8xf32> {jax.result_info = "result[1]['qkv']", sdy.sharding = #sdy.sharding<@mesh, [{}, {}, {"tp"}, {}]>}, tensor<11x16xf32> {jax.result_info = "result[1]['table']", sdy.sharding = #sdy.sharding<@mesh, [{}, {}]>}, tensor<16x12xf32> {jax.result_info = "result[1]['up']", sdy.sharding = #sdy.sharding<@mesh, [{}, {"tp"}]>}) {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<4x20xi32>
    %1 = stablehlo.compare LT, %arg4, %0, SIGNED : (tensor<4x20xi32>, tensor<4x20xi32>) -> tensor<4x20xi1>
    %c_0 = stablehlo.constant dense<11> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<4x20xi32>
    %3 = stablehlo.add %arg4, %2 : tensor<4x20xi32>
    %4 = stablehlo.select %1, %3, %arg4 : tensor<4x20xi1>, tensor<4x20xi32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<4x20xi32>) -> tensor<4x20x1xi32>
    %6 = "stablehlo.gather"(%arg2, %5) <{dimension_numbers = #stablehlo.gather<offset_dims = [2], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 2>, indices_are_sorted = false, slice_sizes = array<i64: 1, 16>}> : (tensor<11x16xf32>, tensor<4x20x1xi32>) -> tensor<4x20x16xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %7 = stablehlo.reduce(%6 init: %cst) applies stablehlo.add across dimensions = [2] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<4x20xf32>
    %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1] : (tensor<4x20xf32>) -> tensor<4x20x1xf32>
    %cst_1 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %9 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %10 = stablehlo.divide %8, %9 : tensor<4x20x1xf32>
    %11 = stablehlo.broadcast_in_dim %10, dims = [0, 1, 2] : (tensor<4x20x1xf32>) -> tensor<4x20x16xf32>
    %12 = stablehlo.subtract %6, %11 : tensor<4x20x16xf32>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %13:4 = call @_var(%6, %c_2) : (tensor<4x20x16xf32>, tensor<i32>) -> (tensor<4x20x1xf32>, tensor<4x20x16xf32>, tensor<f32>, tensor<i1>)
    %cst_3 = stablehlo.constant dense<9.99999974E-6> : tensor<f32>
    %14 = stablehlo.broadcast_in_dim %cst_3, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %15 = stablehlo.add %13#0, %14 : tensor<4x20x1xf32>
    %16 = stablehlo.rsqrt %15 : tensor<4x20x1xf32>
    %17 = stablehlo.divide %16, %15 : tensor<4x20x1xf32>
    %cst_4 = stablehlo.constant dense<-5.000000e-01> : tensor<f32>
    %18 = stablehlo.broadcast_in_dim %cst_4, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %19 = stablehlo.multiply %18, %17 : tensor<4x20x1xf32>
    %20 = stablehlo.broadcast_in_dim %16, dims = [0, 1, 2] : (tensor<4x20x1xf32>) -> tensor<4x20x16xf32>
    %21 = stablehlo.multiply %12, %20 : tensor<4x20x16xf32>
    %22 = stablehlo.broadcast_in_dim %arg0, dims = [2] : (tensor<16xf32>) -> tensor<1x1x16xf32>
    %23 = stablehlo.broadcast_in_dim %22, dims = [0, 1, 2] : (tensor<1x1x16xf32>) -> tensor<4x20x16xf32>
    %24 = stablehlo.multiply %21, %23 : tensor<4x20x16xf32>
    %25 = stablehlo.dot_general %arg1, %24, contracting_dims = [0] x [2], precision = [DEFAULT, DEFAULT] : (tensor<16x3x2x8xf32>, tensor<4x20x16xf32>) -> tensor<3x2x8x4x20xf32>
    %26 = stablehlo.transpose %25, dims = [0, 3, 4, 1, 2] : (tensor<3x2x8x4x20xf32>) -> tensor<3x4x20x2x8xf32>
    %27 = stablehlo.slice %26 [0:1, 0:4, 0:20, 0:2, 0:8] : (tensor<3x4x20x2x8xf32>) -> tensor<1x4x20x2x8xf32>
    %28 = stablehlo.reshape %27 : (tensor<1x4x20x2x8xf32>) -> tensor<4x20x2x8xf32>
    %29 = stablehlo.slice %26 [1:2, 0:4, 0:20, 0:2, 0:8] : (tensor<3x4x20x2x8xf32>) -> tensor<1x4x20x2x8xf32>
    %30 = stablehlo.reshape %29 : (tensor<1x4x20x2x8xf32>) -> tensor<4x20x2x8xf32>
    %31 = stablehlo.slice %26 [2:3, 0:4, 0:20, 0:2, 0:8] : (tensor<3x4x20x2x8xf32>) -> tensor<1x4x20x2x8xf32>
    %32 = stablehlo.reshape %31 : (tensor<1x4x20x2x8xf32>) -> tensor<4x20x2x8xf32>
    %33 = stablehlo.reshape %28 : (tensor<4x20x2x8xf32>) -> tensor<4x20x2x1x8xf32>
    %34 = stablehlo.dot_general %33, %30, batching_dims = [0, 2] x [0, 2], contracting_dims = [4] x [3], precision = [DEFAULT, DEFAULT] : (tensor<4x20x2x1x8xf32>, tensor<4x20x2x8xf32>) -> tensor<4x2x20x1x20xf32>
    %cst_5 = stablehlo.constant dense<0.353553385> : tensor<f32>
    %35 = stablehlo.broadcast_in_dim %cst_5, dims = [] : (tensor<f32>) -> tensor<4x2x20x1x20xf32>
    %36 = stablehlo.multiply %34, %35 : tensor<4x2x20x1x20xf32>
    %c_6 = stablehlo.constant dense<true> : tensor<i1>
    %37 = stablehlo.broadcast_in_dim %c_6, dims = [] : (tensor<i1>) -> tensor<4x2x20x20xi1>
    %c_7 = stablehlo.constant dense<true> : tensor<i1>
    %38 = stablehlo.broadcast_in_dim %c_7, dims = [] : (tensor<i1>) -> tensor<20x20xi1>
    %39 = call @tril(%38) : (tensor<20x20xi1>) -> tensor<20x20xi1>
    %40 = stablehlo.broadcast_in_dim %39, dims = [2, 3] : (tensor<20x20xi1>) -> tensor<1x1x20x20xi1>
    %41 = stablehlo.broadcast_in_dim %40, dims = [0, 1, 2, 3] : (tensor<1x1x20x20xi1>) -> tensor<4x2x20x20xi1>
    %42 = stablehlo.and %37, %41 : tensor<4x2x20x20xi1>
    %cst_8 = stablehlo.constant dense<-2.38197633E+38> : tensor<f32>
    %43:2 = call @_where_0(%42, %36, %cst_8) : (tensor<4x2x20x20xi1>, tensor<4x2x20x1x20xf32>, tensor<f32>) -> (tensor<1x4x2x20x20xf32>, tensor<1x4x2x20x20xi1>)
    %cst_9 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %44 = stablehlo.reduce(%43#0 init: %cst_9) applies stablehlo.maximum across dimensions = [4] : (tensor<1x4x2x20x20xf32>, tensor<f32>) -> tensor<1x4x2x20xf32>
    %cst_10 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %45 = stablehlo.broadcast_in_dim %cst_10, dims = [] : (tensor<f32>) -> tensor<1x4x2x20xf32>
    %46 = stablehlo.maximum %45, %44 : tensor<1x4x2x20xf32>
    %47 = stablehlo.broadcast_in_dim %46, dims = [0, 1, 2, 3] : (tensor<1x4x2x20xf32>) -> tensor<1x4x2x20x1xf32>
    %48 = stablehlo.broadcast_in_dim %47, dims = [0, 1, 2, 3, 4] : (tensor<1x4x2x20x1xf32>) -> tensor<1x4x2x20x20xf32>
    %49 = stablehlo.subtract %43#0, %48 : tensor<1x4x2x20x20xf32>
    %50 = stablehlo.exponential %49 : tensor<1x4x2x20x20xf32>
    %cst_11 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %51 = stablehlo.reduce(%50 init: %cst_11) applies stablehlo.add across dimensions = [4] : (tensor<1x4x2x20x20xf32>, tensor<f32>) -> tensor<1x4x2x20xf32>
    %52 = stablehlo.broadcast_in_dim %51, dims = [0, 1, 2, 3] : (tensor<1x4x2x20xf32>) -> tensor<1x4x2x20x1xf32>
    %53 = stablehlo.broadcast_in_dim %52, dims = [0, 1, 2, 3, 4] : (tensor<1x4x2x20x1xf32>) -> tensor<1x4x2x20x20xf32>
    %54 = stablehlo.divide %50, %53 : tensor<1x4x2x20x20xf32>
    %55 = stablehlo.multiply %52, %52 : tensor<1x4x2x20x1xf32>
    %cst_12 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %56 = stablehlo.broadcast_in_dim %cst_12, dims = [] : (tensor<f32>) -> tensor<1x4x2x20x1xf32>
    %57 = stablehlo.divide %56, %55 : tensor<1x4x2x20x1xf32>
    %58 = stablehlo.dot_general %32, %54, batching_dims = [0, 2] x [1, 2], contracting_dims = [1] x [4], precision = [DEFAULT, DEFAULT] : (tensor<4x20x2x8xf32>, tensor<1x4x2x20x20xf32>) -> tensor<4x2x8x1x20xf32>
    %59 = stablehlo.transpose %58, dims = [3, 0, 4, 1, 2] : (tensor<4x2x8x1x20xf32>) -> tensor<1x4x20x2x8xf32>
    %60 = stablehlo.transpose %59, dims = [1, 2, 3, 0, 4] : (tensor<1x4x20x2x8xf32>) -> tensor<4x20x2x1x8xf32>
    %61 = stablehlo.reshape %60 : (tensor<4x20x2x1x8xf32>) -> tensor<4x20x2x8xf32>
    %62 = stablehlo.reshape %61 : (tensor<4x20x2x8xf32>) -> tensor<4x20x16xf32>
    %63 = stablehlo.add %6, %62 : tensor<4x20x16xf32>
    %cst_13 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %64 = stablehlo.reduce(%63 init: %cst_13) applies stablehlo.add across dimensions = [2] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<4x20xf32>
    %cst_14 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %65 = stablehlo.broadcast_in_dim %cst_14, dims = [] : (tensor<f32>) -> tensor<4x20xf32>
    %66 = stablehlo.divide %64, %65 : tensor<4x20xf32>
    %67 = chlo.square %63 : tensor<4x20x16xf32> -> tensor<4x20x16xf32>
    %cst_15 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %68 = stablehlo.broadcast_in_dim %cst_15, dims = [] : (tensor<f32>) -> tensor<4x20x16xf32>
    %69 = stablehlo.multiply %68, %63 : tensor<4x20x16xf32>
    %cst_16 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %70 = stablehlo.reduce(%67 init: %cst_16) applies stablehlo.add across dimensions = [2] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<4x20xf32>
    %cst_17 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %71 = stablehlo.broadcast_in_dim %cst_17, dims = [] : (tensor<f32>) -> tensor<4x20xf32>
    %72 = stablehlo.divide %70, %71 : tensor<4x20xf32>
    %73 = chlo.square %66 : tensor<4x20xf32> -> tensor<4x20xf32>
    %cst_18 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %74 = stablehlo.broadcast_in_dim %cst_18, dims = [] : (tensor<f32>) -> tensor<4x20xf32>
    %75 = stablehlo.multiply %74, %66 : tensor<4x20xf32>
    %76 = stablehlo.subtract %72, %73 : tensor<4x20xf32>
    %cst_19 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %77 = stablehlo.broadcast_in_dim %cst_19, dims = [] : (tensor<f32>) -> tensor<4x20xf32>
    %78 = stablehlo.maximum %77, %76 : tensor<4x20xf32>
    %79 = stablehlo.compare EQ, %76, %78, FLOAT : (tensor<4x20xf32>, tensor<4x20xf32>) -> tensor<4x20xi1>
    %cst_20 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %80 = stablehlo.broadcast_in_dim %cst_20, dims = [] : (tensor<f32>) -> tensor<4x20xf32>
    %cst_21 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %81 = stablehlo.broadcast_in_dim %cst_21, dims = [] : (tensor<f32>) -> tensor<4x20xf32>
    %82 = stablehlo.select %79, %80, %81 : tensor<4x20xi1>, tensor<4x20xf32>
    %cst_22 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %83 = stablehlo.broadcast_in_dim %cst_22, dims = [] : (tensor<f32>) -> tensor<4x20xf32>
    %84 = stablehlo.compare EQ, %83, %78, FLOAT : (tensor<4x20xf32>, tensor<4x20xf32>) -> tensor<4x20xi1>
    %cst_23 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %85 = stablehlo.broadcast_in_dim %cst_23, dims = [] : (tensor<f32>) -> tensor<4x20xf32>
    %cst_24 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %86 = stablehlo.broadcast_in_dim %cst_24, dims = [] : (tensor<f32>) -> tensor<4x20xf32>
    %87 = stablehlo.select %84, %85, %86 : tensor<4x20xi1>, tensor<4x20xf32>
    %88 = stablehlo.divide %82, %87 : tensor<4x20xf32>
    %89 = stablehlo.broadcast_in_dim %66, dims = [0, 1] : (tensor<4x20xf32>) -> tensor<4x20x1xf32>
    %90 = stablehlo.broadcast_in_dim %89, dims = [0, 1, 2] : (tensor<4x20x1xf32>) -> tensor<4x20x16xf32>
    %91 = stablehlo.subtract %63, %90 : tensor<4x20x16xf32>
    %92 = stablehlo.broadcast_in_dim %78, dims = [0, 1] : (tensor<4x20xf32>) -> tensor<4x20x1xf32>
    %cst_25 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %93 = stablehlo.broadcast_in_dim %cst_25, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %94 = stablehlo.add %92, %93 : tensor<4x20x1xf32>
    %95 = stablehlo.rsqrt %94 : tensor<4x20x1xf32>
    %96 = stablehlo.divide %95, %94 : tensor<4x20x1xf32>
    %cst_26 = stablehlo.constant dense<-5.000000e-01> : tensor<f32>
    %97 = stablehlo.broadcast_in_dim %cst_26, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %98 = stablehlo.multiply %97, %96 : tensor<4x20x1xf32>
    %99 = stablehlo.reshape %arg0 : (tensor<16xf32>) -> tensor<1x1x16xf32>
    %100 = stablehlo.broadcast_in_dim %95, dims = [0, 1, 2] : (tensor<4x20x1xf32>) -> tensor<4x20x16xf32>
    %101 = stablehlo.broadcast_in_dim %99, dims = [0, 1, 2] : (tensor<1x1x16xf32>) -> tensor<4x20x16xf32>
    %102 = stablehlo.multiply %100, %101 : tensor<4x20x16xf32>
    %103 = stablehlo.multiply %91, %102 : tensor<4x20x16xf32>
    %104 = stablehlo.broadcast_in_dim %arg0, dims = [2] : (tensor<16xf32>) -> tensor<1x1x16xf32>
    %105 = stablehlo.broadcast_in_dim %104, dims = [0, 1, 2] : (tensor<1x1x16xf32>) -> tensor<4x20x16xf32>
    %106 = stablehlo.add %103, %105 : tensor<4x20x16xf32>
    %107 = stablehlo.dot_general %106, %arg3, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<4x20x16xf32>, tensor<16x12xf32>) -> tensor<4x20x12xf32>
    %cst_27 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %108 = stablehlo.broadcast_in_dim %cst_27, dims = [] : (tensor<f32>) -> tensor<4x20x12xf32>
    %109 = stablehlo.multiply %108, %107 : tensor<4x20x12xf32>
    %110 = stablehlo.negate %107 : tensor<4x20x12xf32>
    %cst_28 = stablehlo.constant dense<0.707106769> : tensor<f32>
    %111 = stablehlo.broadcast_in_dim %cst_28, dims = [] : (tensor<f32>) -> tensor<4x20x12xf32>
    %112 = stablehlo.multiply %110, %111 : tensor<4x20x12xf32>
    %113 = chlo.erfc %112 : tensor<4x20x12xf32> -> tensor<4x20x12xf32>
    %114 = chlo.square %112 : tensor<4x20x12xf32> -> tensor<4x20x12xf32>
    %115 = stablehlo.negate %114 : tensor<4x20x12xf32>
    %116 = stablehlo.exponential %115 : tensor<4x20x12xf32>
    %117 = stablehlo.multiply %109, %113 : tensor<4x20x12xf32>
    %118 = stablehlo.transpose %arg3, dims = [1, 0] : (tensor<16x12xf32>) -> tensor<12x16xf32>
    %119 = stablehlo.dot_general %117, %118, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<4x20x12xf32>, tensor<12x16xf32>) -> tensor<4x20x16xf32>
    %120 = stablehlo.add %63, %119 : tensor<4x20x16xf32>
    %121 = stablehlo.multiply %120, %120 : tensor<4x20x16xf32>
    %cst_29 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %122 = stablehlo.broadcast_in_dim %cst_29, dims = [] : (tensor<f32>) -> tensor<4x20x16xf32>
    %123 = stablehlo.multiply %122, %120 : tensor<4x20x16xf32>
    %cst_30 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %124 = stablehlo.reduce(%121 init: %cst_30) applies stablehlo.add across dimensions = [2] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<4x20xf32>
    %125 = stablehlo.broadcast_in_dim %124, dims = [0, 1] : (tensor<4x20xf32>) -> tensor<4x20x1xf32>
    %cst_31 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %126 = stablehlo.broadcast_in_dim %cst_31, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %127 = stablehlo.divide %125, %126 : tensor<4x20x1xf32>
    %cst_32 = stablehlo.constant dense<9.99999997E-7> : tensor<f32>
    %128 = stablehlo.broadcast_in_dim %cst_32, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %129 = stablehlo.add %127, %128 : tensor<4x20x1xf32>
    %130 = stablehlo.sqrt %129 : tensor<4x20x1xf32>
    %cst_33 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %131 = stablehlo.broadcast_in_dim %cst_33, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %132 = stablehlo.divide %131, %130 : tensor<4x20x1xf32>
    %133 = stablehlo.broadcast_in_dim %130, dims = [0, 1, 2] : (tensor<4x20x1xf32>) -> tensor<4x20x16xf32>
    %134 = stablehlo.divide %120, %133 : tensor<4x20x16xf32>
    %135 = stablehlo.multiply %130, %130 : tensor<4x20x1xf32>
    %cst_34 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %136 = stablehlo.broadcast_in_dim %cst_34, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %137 = stablehlo.divide %136, %135 : tensor<4x20x1xf32>
    %138 = stablehlo.transpose %arg2, dims = [1, 0] : (tensor<11x16xf32>) -> tensor<16x11xf32>
    %139 = stablehlo.dot_general %134, %138, contracting_dims = [2] x [0], precision = [DEFAULT, DEFAULT] : (tensor<4x20x16xf32>, tensor<16x11xf32>) -> tensor<4x20x11xf32>
    %140 = stablehlo.slice %139 [0:4, 0:19, 0:11] : (tensor<4x20x11xf32>) -> tensor<4x19x11xf32>
    %141:3 = call @log_softmax(%140) : (tensor<4x19x11xf32>) -> (tensor<4x19x11xf32>, tensor<4x19x11xf32>, tensor<4x19x1xf32>)
    %142 = stablehlo.slice %arg4 [0:4, 1:20] : (tensor<4x20xi32>) -> tensor<4x19xi32>
    %143 = stablehlo.broadcast_in_dim %142, dims = [0, 1] : (tensor<4x19xi32>) -> tensor<4x19x1xi32>
    %144:2 = call @take_along_axis(%141#0, %143) : (tensor<4x19x11xf32>, tensor<4x19x1xi32>) -> (tensor<4x19x1xf32>, tensor<4x19x1x1xi32>)
    %cst_35 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %145 = stablehlo.reduce(%144#0 init: %cst_35) applies stablehlo.add across dimensions = [0, 1, 2] : (tensor<4x19x1xf32>, tensor<f32>) -> tensor<f32>
    %cst_36 = stablehlo.constant dense<7.600000e+01> : tensor<f32>
    %146 = stablehlo.divide %145, %cst_36 : tensor<f32>
    %147 = stablehlo.negate %146 : tensor<f32>
    %cst_37 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %148 = stablehlo.negate %cst_37 : tensor<f32>
    %cst_38 = stablehlo.constant dense<7.600000e+01> : tensor<f32>
    %149 = stablehlo.divide %148, %cst_38 : tensor<f32>
    %150 = stablehlo.broadcast_in_dim %149, dims = [] : (tensor<f32>) -> tensor<4x19x1xf32>
    %151 = call @take_along_axis_1(%144#1, %150) : (tensor<4x19x1x1xi32>, tensor<4x19x1xf32>) -> tensor<4x19x11xf32>
    %152 = call @log_softmax_2(%141#1, %141#2, %151) : (tensor<4x19x11xf32>, tensor<4x19x1xf32>, tensor<4x19x11xf32>) -> tensor<4x19x11xf32>
    %cst_39 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %153 = stablehlo.pad %152, %cst_39, low = [0, 0, 0], high = [0, 1, 0], interior = [0, 0, 0] : (tensor<4x19x11xf32>, tensor<f32>) -> tensor<4x20x11xf32>
    %154 = stablehlo.dot_general %153, %134, contracting_dims = [0, 1] x [0, 1], precision = [DEFAULT, DEFAULT] : (tensor<4x20x11xf32>, tensor<4x20x16xf32>) -> tensor<11x16xf32>
    %155 = stablehlo.transpose %154, dims = [1, 0] : (tensor<11x16xf32>) -> tensor<16x11xf32>
    %156 = stablehlo.dot_general %153, %138, contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x20x11xf32>, tensor<16x11xf32>) -> tensor<4x20x16xf32>
    %157 = stablehlo.transpose %155, dims = [1, 0] : (tensor<16x11xf32>) -> tensor<11x16xf32>
    %158 = stablehlo.broadcast_in_dim %137, dims = [0, 1, 2] : (tensor<4x20x1xf32>) -> tensor<4x20x16xf32>
    %159 = stablehlo.multiply %156, %158 : tensor<4x20x16xf32>
    %160 = stablehlo.multiply %159, %120 : tensor<4x20x16xf32>
    %cst_40 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %161 = stablehlo.reduce(%160 init: %cst_40) applies stablehlo.add across dimensions = [2] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<4x20xf32>
    %162 = stablehlo.reshape %161 : (tensor<4x20xf32>) -> tensor<4x20x1xf32>
    %163 = stablehlo.negate %162 : tensor<4x20x1xf32>
    %164 = stablehlo.broadcast_in_dim %130, dims = [0, 1, 2] : (tensor<4x20x1xf32>) -> tensor<4x20x16xf32>
    %165 = stablehlo.divide %156, %164 : tensor<4x20x16xf32>
    %166 = stablehlo.multiply %163, %132 : tensor<4x20x1xf32>
    %cst_41 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %167 = stablehlo.broadcast_in_dim %cst_41, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %168 = stablehlo.divide %166, %167 : tensor<4x20x1xf32>
    %cst_42 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %169 = stablehlo.reduce(%168 init: %cst_42) applies stablehlo.add across dimensions = [2] : (tensor<4x20x1xf32>, tensor<f32>) -> tensor<4x20xf32>
    %170 = stablehlo.broadcast_in_dim %169, dims = [0, 1] : (tensor<4x20xf32>) -> tensor<4x20x16xf32>
    %171 = stablehlo.multiply %170, %123 : tensor<4x20x16xf32>
    %172 = stablehlo.add %165, %171 : tensor<4x20x16xf32>
    %173 = stablehlo.dot_general %172, %117, contracting_dims = [0, 1] x [0, 1], precision = [DEFAULT, DEFAULT] : (tensor<4x20x16xf32>, tensor<4x20x12xf32>) -> tensor<16x12xf32>
    %174 = stablehlo.transpose %173, dims = [1, 0] : (tensor<16x12xf32>) -> tensor<12x16xf32>
    %175 = stablehlo.dot_general %172, %118, contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x20x16xf32>, tensor<12x16xf32>) -> tensor<4x20x12xf32>
    %176 = stablehlo.transpose %174, dims = [1, 0] : (tensor<12x16xf32>) -> tensor<16x12xf32>
    %177 = stablehlo.multiply %109, %175 : tensor<4x20x12xf32>
    %178 = stablehlo.multiply %175, %113 : tensor<4x20x12xf32>
    %cst_43 = stablehlo.constant dense<-1.12837923> : tensor<f32>
    %179 = stablehlo.broadcast_in_dim %cst_43, dims = [] : (tensor<f32>) -> tensor<4x20x12xf32>
    %180 = stablehlo.multiply %179, %177 : tensor<4x20x12xf32>
    %181 = stablehlo.multiply %180, %116 : tensor<4x20x12xf32>
    %cst_44 = stablehlo.constant dense<0.707106769> : tensor<f32>
    %182 = stablehlo.broadcast_in_dim %cst_44, dims = [] : (tensor<f32>) -> tensor<4x20x12xf32>
    %183 = stablehlo.multiply %181, %182 : tensor<4x20x12xf32>
    %184 = stablehlo.negate %183 : tensor<4x20x12xf32>
    %cst_45 = stablehlo.constant dense<5.000000e-01> : tensor<f32>
    %185 = stablehlo.broadcast_in_dim %cst_45, dims = [] : (tensor<f32>) -> tensor<4x20x12xf32>
    %186 = stablehlo.multiply %185, %178 : tensor<4x20x12xf32>
    %187 = stablehlo.add %184, %186 : tensor<4x20x12xf32>
    %188 = stablehlo.dot_general %187, %106, contracting_dims = [0, 1] x [0, 1], precision = [DEFAULT, DEFAULT] : (tensor<4x20x12xf32>, tensor<4x20x16xf32>) -> tensor<12x16xf32>
    %189 = stablehlo.transpose %188, dims = [1, 0] : (tensor<12x16xf32>) -> tensor<16x12xf32>
    %190 = stablehlo.add %176, %189 : tensor<16x12xf32>
    %191 = stablehlo.dot_general %187, %arg3, contracting_dims = [2] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x20x12xf32>, tensor<16x12xf32>) -> tensor<4x20x16xf32>
    %cst_46 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %192 = stablehlo.reduce(%191 init: %cst_46) applies stablehlo.add across dimensions = [0, 1] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<16xf32>
    %193 = stablehlo.reshape %192 : (tensor<16xf32>) -> tensor<1x1x16xf32>
    %cst_47 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %194 = stablehlo.reduce(%193 init: %cst_47) applies stablehlo.add across dimensions = [0, 1] : (tensor<1x1x16xf32>, tensor<f32>) -> tensor<16xf32>
    %195 = stablehlo.multiply %91, %191 : tensor<4x20x16xf32>
    %196 = stablehlo.multiply %191, %102 : tensor<4x20x16xf32>
    %197 = stablehlo.broadcast_in_dim %95, dims = [0, 1, 2] : (tensor<4x20x1xf32>) -> tensor<4x20x16xf32>
    %198 = stablehlo.multiply %197, %195 : tensor<4x20x16xf32>
    %cst_48 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %199 = stablehlo.reduce(%198 init: %cst_48) applies stablehlo.add across dimensions = [0, 1] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<16xf32>
    %200 = stablehlo.reshape %199 : (tensor<16xf32>) -> tensor<1x1x16xf32>
    %201 = stablehlo.broadcast_in_dim %99, dims = [0, 1, 2] : (tensor<1x1x16xf32>) -> tensor<4x20x16xf32>
    %202 = stablehlo.multiply %195, %201 : tensor<4x20x16xf32>
    %cst_49 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %203 = stablehlo.reduce(%202 init: %cst_49) applies stablehlo.add across dimensions = [2] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<4x20xf32>
    %204 = stablehlo.reshape %203 : (tensor<4x20xf32>) -> tensor<4x20x1xf32>
    %205 = stablehlo.reshape %200 : (tensor<1x1x16xf32>) -> tensor<16xf32>
    %206 = stablehlo.add %194, %205 : tensor<16xf32>
    %207 = stablehlo.multiply %204, %98 : tensor<4x20x1xf32>
    %cst_50 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %208 = stablehlo.reduce(%207 init: %cst_50) applies stablehlo.add across dimensions = [2] : (tensor<4x20x1xf32>, tensor<f32>) -> tensor<4x20xf32>
    %209 = stablehlo.negate %196 : tensor<4x20x16xf32>
    %cst_51 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %210 = stablehlo.reduce(%209 init: %cst_51) applies stablehlo.add across dimensions = [2] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<4x20xf32>
    %211 = stablehlo.reshape %210 : (tensor<4x20xf32>) -> tensor<4x20x1xf32>
    %212 = stablehlo.add %172, %196 : tensor<4x20x16xf32>
    %cst_52 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %213 = stablehlo.reduce(%211 init: %cst_52) applies stablehlo.add across dimensions = [2] : (tensor<4x20x1xf32>, tensor<f32>) -> tensor<4x20xf32>
    %214 = stablehlo.multiply %208, %88 : tensor<4x20xf32>
    %215 = stablehlo.negate %214 : tensor<4x20xf32>
    %216 = stablehlo.multiply %215, %75 : tensor<4x20xf32>
    %217 = stablehlo.add %213, %216 : tensor<4x20xf32>
    %cst_53 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %218 = stablehlo.broadcast_in_dim %cst_53, dims = [] : (tensor<f32>) -> tensor<4x20xf32>
    %219 = stablehlo.divide %214, %218 : tensor<4x20xf32>
    %220 = stablehlo.broadcast_in_dim %219, dims = [0, 1] : (tensor<4x20xf32>) -> tensor<4x20x16xf32>
    %221 = stablehlo.multiply %220, %69 : tensor<4x20x16xf32>
    %222 = stablehlo.add %212, %221 : tensor<4x20x16xf32>
    %cst_54 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %223 = stablehlo.broadcast_in_dim %cst_54, dims = [] : (tensor<f32>) -> tensor<4x20xf32>
    %224 = stablehlo.divide %217, %223 : tensor<4x20xf32>
    %225 = stablehlo.broadcast_in_dim %224, dims = [0, 1] : (tensor<4x20xf32>) -> tensor<4x20x16xf32>
    %226 = stablehlo.add %222, %225 : tensor<4x20x16xf32>
    %227 = stablehlo.reshape %226 : (tensor<4x20x16xf32>) -> tensor<4x20x2x8xf32>
    %228 = stablehlo.reshape %227 : (tensor<4x20x2x8xf32>) -> tensor<4x20x2x1x8xf32>
    %229 = stablehlo.transpose %228, dims = [3, 0, 1, 2, 4] : (tensor<4x20x2x1x8xf32>) -> tensor<1x4x20x2x8xf32>
    %230 = stablehlo.transpose %229, dims = [1, 3, 4, 0, 2] : (tensor<1x4x20x2x8xf32>) -> tensor<4x2x8x1x20xf32>
    %231 = stablehlo.dot_general %230, %32, batching_dims = [0, 1] x [0, 2], contracting_dims = [2] x [3], precision = [DEFAULT, DEFAULT] : (tensor<4x2x8x1x20xf32>, tensor<4x20x2x8xf32>) -> tensor<4x2x1x20x20xf32>
    %232 = stablehlo.transpose %231, dims = [2, 0, 1, 3, 4] : (tensor<4x2x1x20x20xf32>) -> tensor<1x4x2x20x20xf32>
    %233 = stablehlo.dot_general %230, %54, batching_dims = [0, 1] x [1, 2], contracting_dims = [3, 4] x [0, 3], precision = [DEFAULT, DEFAULT] : (tensor<4x2x8x1x20xf32>, tensor<1x4x2x20x20xf32>) -> tensor<4x2x8x20xf32>
    %234 = stablehlo.transpose %233, dims = [0, 3, 1, 2] : (tensor<4x2x8x20xf32>) -> tensor<4x20x2x8xf32>
    %235 = stablehlo.broadcast_in_dim %57, dims = [0, 1, 2, 3, 4] : (tensor<1x4x2x20x1xf32>) -> tensor<1x4x2x20x20xf32>
    %236 = stablehlo.multiply %232, %235 : tensor<1x4x2x20x20xf32>
    %237 = stablehlo.multiply %236, %50 : tensor<1x4x2x20x20xf32>
    %cst_55 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %238 = stablehlo.reduce(%237 init: %cst_55) applies stablehlo.add across dimensions = [4] : (tensor<1x4x2x20x20xf32>, tensor<f32>) -> tensor<1x4x2x20xf32>
    %239 = stablehlo.reshape %238 : (tensor<1x4x2x20xf32>) -> tensor<1x4x2x20x1xf32>
    %240 = stablehlo.negate %239 : tensor<1x4x2x20x1xf32>
    %241 = stablehlo.broadcast_in_dim %52, dims = [0, 1, 2, 3, 4] : (tensor<1x4x2x20x1xf32>) -> tensor<1x4x2x20x20xf32>
    %242 = stablehlo.divide %232, %241 : tensor<1x4x2x20x20xf32>
    %cst_56 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %243 = stablehlo.reduce(%240 init: %cst_56) applies stablehlo.add across dimensions = [0, 4] : (tensor<1x4x2x20x1xf32>, tensor<f32>) -> tensor<4x2x20xf32>
    %244 = stablehlo.broadcast_in_dim %243, dims = [1, 2, 3] : (tensor<4x2x20xf32>) -> tensor<1x4x2x20xf32>
    %245 = stablehlo.broadcast_in_dim %244, dims = [0, 1, 2, 3] : (tensor<1x4x2x20xf32>) -> tensor<1x4x2x20x20xf32>
    %246 = stablehlo.add %242, %245 : tensor<1x4x2x20x20xf32>
    %247 = stablehlo.multiply %246, %50 : tensor<1x4x2x20x20xf32>
    %248 = call @_where_3(%43#1, %247) : (tensor<1x4x2x20x20xi1>, tensor<1x4x2x20x20xf32>) -> tensor<4x2x20x1x20xf32>
    %cst_57 = stablehlo.constant dense<0.353553385> : tensor<f32>
    %249 = stablehlo.broadcast_in_dim %cst_57, dims = [] : (tensor<f32>) -> tensor<4x2x20x1x20xf32>
    %250 = stablehlo.multiply %248, %249 : tensor<4x2x20x1x20xf32>
    %251 = stablehlo.dot_general %250, %33, batching_dims = [0, 1] x [0, 2], contracting_dims = [2, 3] x [1, 3], precision = [DEFAULT, DEFAULT] : (tensor<4x2x20x1x20xf32>, tensor<4x20x2x1x8xf32>) -> tensor<4x2x20x8xf32>
    %252 = stablehlo.transpose %251, dims = [0, 2, 1, 3] : (tensor<4x2x20x8xf32>) -> tensor<4x20x2x8xf32>
    %253 = stablehlo.dot_general %250, %30, batching_dims = [0, 1] x [0, 2], contracting_dims = [4] x [1], precision = [DEFAULT, DEFAULT] : (tensor<4x2x20x1x20xf32>, tensor<4x20x2x8xf32>) -> tensor<4x2x20x1x8xf32>
    %254 = stablehlo.transpose %253, dims = [0, 2, 1, 3, 4] : (tensor<4x2x20x1x8xf32>) -> tensor<4x20x2x1x8xf32>
    %255 = stablehlo.reshape %254 : (tensor<4x20x2x1x8xf32>) -> tensor<4x20x2x8xf32>
    %256 = stablehlo.broadcast_in_dim %234, dims = [1, 2, 3, 4] : (tensor<4x20x2x8xf32>) -> tensor<1x4x20x2x8xf32>
    %cst_58 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %257 = stablehlo.pad %256, %cst_58, low = [2, 0, 0, 0, 0], high = [0, 0, 0, 0, 0], interior = [0, 0, 0, 0, 0] : (tensor<1x4x20x2x8xf32>, tensor<f32>) -> tensor<3x4x20x2x8xf32>
    %258 = stablehlo.broadcast_in_dim %252, dims = [1, 2, 3, 4] : (tensor<4x20x2x8xf32>) -> tensor<1x4x20x2x8xf32>
    %cst_59 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %259 = stablehlo.pad %258, %cst_59, low = [1, 0, 0, 0, 0], high = [1, 0, 0, 0, 0], interior = [0, 0, 0, 0, 0] : (tensor<1x4x20x2x8xf32>, tensor<f32>) -> tensor<3x4x20x2x8xf32>
    %260 = stablehlo.add %257, %259 : tensor<3x4x20x2x8xf32>
    %261 = stablehlo.broadcast_in_dim %255, dims = [1, 2, 3, 4] : (tensor<4x20x2x8xf32>) -> tensor<1x4x20x2x8xf32>
    %cst_60 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %262 = stablehlo.pad %261, %cst_60, low = [0, 0, 0, 0, 0], high = [2, 0, 0, 0, 0], interior = [0, 0, 0, 0, 0] : (tensor<1x4x20x2x8xf32>, tensor<f32>) -> tensor<3x4x20x2x8xf32>
    %263 = stablehlo.add %260, %262 : tensor<3x4x20x2x8xf32>
    %264 = stablehlo.transpose %263, dims = [0, 3, 4, 1, 2] : (tensor<3x4x20x2x8xf32>) -> tensor<3x2x8x4x20xf32>
    %265 = stablehlo.dot_general %264, %arg1, contracting_dims = [0, 1, 2] x [1, 2, 3], precision = [DEFAULT, DEFAULT] : (tensor<3x2x8x4x20xf32>, tensor<16x3x2x8xf32>) -> tensor<4x20x16xf32>
    %266 = stablehlo.dot_general %264, %24, contracting_dims = [3, 4] x [0, 1], precision = [DEFAULT, DEFAULT] : (tensor<3x2x8x4x20xf32>, tensor<4x20x16xf32>) -> tensor<3x2x8x16xf32>
    %267 = stablehlo.transpose %266, dims = [3, 0, 1, 2] : (tensor<3x2x8x16xf32>) -> tensor<16x3x2x8xf32>
    %268 = stablehlo.multiply %21, %265 : tensor<4x20x16xf32>
    %cst_61 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %269 = stablehlo.reduce(%268 init: %cst_61) applies stablehlo.add across dimensions = [0, 1] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<16xf32>
    %270 = stablehlo.reshape %269 : (tensor<16xf32>) -> tensor<1x1x16xf32>
    %271 = stablehlo.broadcast_in_dim %22, dims = [0, 1, 2] : (tensor<1x1x16xf32>) -> tensor<4x20x16xf32>
    %272 = stablehlo.multiply %265, %271 : tensor<4x20x16xf32>
    %cst_62 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %273 = stablehlo.reduce(%270 init: %cst_62) applies stablehlo.add across dimensions = [0, 1] : (tensor<1x1x16xf32>, tensor<f32>) -> tensor<16xf32>
    %274 = stablehlo.add %206, %273 : tensor<16xf32>
    %275 = stablehlo.multiply %12, %272 : tensor<4x20x16xf32>
    %cst_63 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %276 = stablehlo.reduce(%275 init: %cst_63) applies stablehlo.add across dimensions = [2] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<4x20xf32>
    %277 = stablehlo.reshape %276 : (tensor<4x20xf32>) -> tensor<4x20x1xf32>
    %278 = stablehlo.broadcast_in_dim %16, dims = [0, 1, 2] : (tensor<4x20x1xf32>) -> tensor<4x20x16xf32>
    %279 = stablehlo.multiply %272, %278 : tensor<4x20x16xf32>
    %280 = stablehlo.multiply %277, %19 : tensor<4x20x1xf32>
    %281 = call @_var_4(%13#1, %13#2, %13#3, %280) : (tensor<4x20x16xf32>, tensor<f32>, tensor<i1>, tensor<4x20x1xf32>) -> tensor<4x20x16xf32>
    %282 = stablehlo.add %226, %281 : tensor<4x20x16xf32>
    %283 = stablehlo.negate %279 : tensor<4x20x16xf32>
    %cst_64 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %284 = stablehlo.reduce(%283 init: %cst_64) applies stablehlo.add across dimensions = [2] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<4x20xf32>
    %285 = stablehlo.reshape %284 : (tensor<4x20xf32>) -> tensor<4x20x1xf32>
    %286 = stablehlo.add %282, %279 : tensor<4x20x16xf32>
    %cst_65 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %287 = stablehlo.broadcast_in_dim %cst_65, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %288 = stablehlo.divide %285, %287 : tensor<4x20x1xf32>
    %cst_66 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %289 = stablehlo.reduce(%288 init: %cst_66) applies stablehlo.add across dimensions = [2] : (tensor<4x20x1xf32>, tensor<f32>) -> tensor<4x20xf32>
    %290 = stablehlo.broadcast_in_dim %289, dims = [0, 1] : (tensor<4x20xf32>) -> tensor<4x20x16xf32>
    %291 = stablehlo.add %286, %290 : tensor<4x20x16xf32>
    %cst_67 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %292 = stablehlo.broadcast_in_dim %cst_67, dims = [] : (tensor<f32>) -> tensor<11x16xf32>
    %293 = "stablehlo.scatter"(%292, %5, %291) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [2], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 2>, unique_indices = false}> ({
    ^bb0(%arg5: tensor<f32>, %arg6: tensor<f32>):
      %295 = stablehlo.add %arg5, %arg6 : tensor<f32>
      stablehlo.return %295 : tensor<f32>
    }) : (tensor<11x16xf32>, tensor<4x20x1xi32>, tensor<4x20x16xf32>) -> tensor<11x16xf32>
    %294 = stablehlo.add %157, %293 : tensor<11x16xf32>
    return %147, %274, %267, %294, %190 : tensor<f32>, tensor<16xf32>, tensor<16x3x2x8xf32>, tensor<11x16xf32>, tensor<16x12xf32>
  }
  func.func private @_var(%arg0: tensor<4x20x16xf32>, %arg1: tensor<i32>) -> (tensor<4x20x1xf32>, tensor<4x20x16xf32>, tensor<f32>, tensor<i1>) {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.add across dimensions = [2] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<4x20xf32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [0, 1] : (tensor<4x20xf32>) -> tensor<4x20x1xf32>
    %cst_0 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %2 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %3 = stablehlo.divide %1, %2 : tensor<4x20x1xf32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1, 2] : (tensor<4x20x1xf32>) -> tensor<4x20x16xf32>
    %5 = stablehlo.subtract %arg0, %4 : tensor<4x20x16xf32>
    %6 = chlo.square %5 : tensor<4x20x16xf32> -> tensor<4x20x16xf32>
    %cst_1 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %7 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<4x20x16xf32>
    %8 = stablehlo.multiply %7, %5 : tensor<4x20x16xf32>
    %9 = stablehlo.convert %arg1 : (tensor<i32>) -> tensor<f32>
    %cst_2 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %10 = stablehlo.subtract %cst_2, %9 : tensor<f32>
    %cst_3 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %11 = stablehlo.reduce(%6 init: %cst_3) applies stablehlo.add across dimensions = [2] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<4x20xf32>
    %12 = stablehlo.broadcast_in_dim %11, dims = [0, 1] : (tensor<4x20xf32>) -> tensor<4x20x1xf32>
    %13 = stablehlo.broadcast_in_dim %10, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %14 = stablehlo.divide %12, %13 : tensor<4x20x1xf32>
    %cst_4 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %15 = stablehlo.compare GT, %10, %cst_4, FLOAT : (tensor<f32>, tensor<f32>) -> tensor<i1>
    %cst_5 = stablehlo.constant dense<0x7FC00000> : tensor<f32>
    %16 = call @_where(%15, %14, %cst_5) : (tensor<i1>, tensor<4x20x1xf32>, tensor<f32>) -> tensor<4x20x1xf32>
    return %16, %8, %10, %15 : tensor<4x20x1xf32>, tensor<4x20x16xf32>, tensor<f32>, tensor<i1>
  }
  func.func private @_where(%arg0: tensor<i1>, %arg1: tensor<4x20x1xf32>, %arg2: tensor<f32>) -> tensor<4x20x1xf32> {
    %0 = stablehlo.convert %arg2 : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %0, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %2 = stablehlo.select %arg0, %arg1, %1 : tensor<i1>, tensor<4x20x1xf32>
    return %2 : tensor<4x20x1xf32>
  }
  func.func private @tril(%arg0: tensor<20x20xi1>) -> tensor<20x20xi1> {
    %0 = stablehlo.iota dim = 0 : tensor<20x20xi32>
    %c = stablehlo.constant dense<0> : tensor<i32>
    %1 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<20x20xi32>
    %2 = stablehlo.add %0, %1 : tensor<20x20xi32>
    %3 = stablehlo.iota dim = 1 : tensor<20x20xi32>
    %4 = stablehlo.compare GE, %2, %3, SIGNED : (tensor<20x20xi32>, tensor<20x20xi32>) -> tensor<20x20xi1>
    %c_0 = stablehlo.constant dense<false> : tensor<i1>
    %5 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i1>) -> tensor<20x20xi1>
    %6 = stablehlo.select %4, %arg0, %5 : tensor<20x20xi1>, tensor<20x20xi1>
    return %6 : tensor<20x20xi1>
  }
  func.func private @_where_0(%arg0: tensor<4x2x20x20xi1>, %arg1: tensor<4x2x20x1x20xf32>, %arg2: tensor<f32>) -> (tensor<1x4x2x20x20xf32>, tensor<1x4x2x20x20xi1>) {
    %0 = stablehlo.broadcast_in_dim %arg2, dims = [] : (tensor<f32>) -> tensor<4x2x20x20xf32>
    %1 = stablehlo.broadcast_in_dim %arg0, dims = [1, 2, 3, 4] : (tensor<4x2x20x20xi1>) -> tensor<1x4x2x20x20xi1>
    %2 = stablehlo.broadcast_in_dim %0, dims = [1, 2, 3, 4] : (tensor<4x2x20x20xf32>) -> tensor<1x4x2x20x20xf32>
    %3 = stablehlo.transpose %arg1, dims = [3, 0, 1, 2, 4] : (tensor<4x2x20x1x20xf32>) -> tensor<1x4x2x20x20xf32>
    %4 = stablehlo.select %1, %3, %2 : tensor<1x4x2x20x20xi1>, tensor<1x4x2x20x20xf32>
    return %4, %1 : tensor<1x4x2x20x20xf32>, tensor<1x4x2x20x20xi1>
  }
  func.func private @log_softmax(%arg0: tensor<4x19x11xf32>) -> (tensor<4x19x11xf32>, tensor<4x19x11xf32>, tensor<4x19x1xf32>) {
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %0 = stablehlo.reduce(%arg0 init: %cst) applies stablehlo.maximum across dimensions = [2] : (tensor<4x19x11xf32>, tensor<f32>) -> tensor<4x19xf32>
    %cst_0 = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %1 = stablehlo.broadcast_in_dim %cst_0, dims = [] : (tensor<f32>) -> tensor<4x19xf32>
    %2 = stablehlo.maximum %1, %0 : tensor<4x19xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [0, 1] : (tensor<4x19xf32>) -> tensor<4x19x1xf32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1, 2] : (tensor<4x19x1xf32>) -> tensor<4x19x11xf32>
    %5 = stablehlo.subtract %arg0, %4 : tensor<4x19x11xf32>
    %6 = stablehlo.exponential %5 : tensor<4x19x11xf32>
    %cst_1 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %7 = stablehlo.reduce(%6 init: %cst_1) applies stablehlo.add across dimensions = [2] : (tensor<4x19x11xf32>, tensor<f32>) -> tensor<4x19xf32>
    %8 = stablehlo.broadcast_in_dim %7, dims = [0, 1] : (tensor<4x19xf32>) -> tensor<4x19x1xf32>
    %9 = stablehlo.log %8 : tensor<4x19x1xf32>
    %10 = stablehlo.broadcast_in_dim %9, dims = [0, 1, 2] : (tensor<4x19x1xf32>) -> tensor<4x19x11xf32>
    %11 = stablehlo.subtract %5, %10 : tensor<4x19x11xf32>
    return %11, %6, %8 : tensor<4x19x11xf32>, tensor<4x19x11xf32>, tensor<4x19x1xf32>
  }
  func.func private @take_along_axis(%arg0: tensor<4x19x11xf32>, %arg1: tensor<4x19x1xi32>) -> (tensor<4x19x1xf32>, tensor<4x19x1x1xi32>) {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<4x19x1xi32>
    %1 = stablehlo.compare LT, %arg1, %0, SIGNED : (tensor<4x19x1xi32>, tensor<4x19x1xi32>) -> tensor<4x19x1xi1>
    %c_0 = stablehlo.constant dense<11> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<4x19x1xi32>
    %3 = stablehlo.add %arg1, %2 : tensor<4x19x1xi32>
    %4 = stablehlo.select %1, %3, %arg1 : tensor<4x19x1xi1>, tensor<4x19x1xi32>
    %5 = stablehlo.reshape %4 : (tensor<4x19x1xi32>) -> tensor<4x19x1x1xi32>
    %c_1 = stablehlo.constant dense<10> : tensor<1xi32>
    %c_2 = stablehlo.constant dense<0> : tensor<i32>
    %6 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<4x19x1x1xi32>
    %7 = stablehlo.compare GE, %5, %6, SIGNED : (tensor<4x19x1x1xi32>, tensor<4x19x1x1xi32>) -> tensor<4x19x1x1xi1>
    %8 = stablehlo.broadcast_in_dim %c_1, dims = [3] : (tensor<1xi32>) -> tensor<1x1x1x1xi32>
    %9 = stablehlo.broadcast_in_dim %8, dims = [0, 1, 2, 3] : (tensor<1x1x1x1xi32>) -> tensor<4x19x1x1xi32>
    %10 = stablehlo.compare LE, %5, %9, SIGNED : (tensor<4x19x1x1xi32>, tensor<4x19x1x1xi32>) -> tensor<4x19x1x1xi1>
    %11 = stablehlo.and %7, %10 : tensor<4x19x1x1xi1>
    %c_3 = stablehlo.constant dense<true> : tensor<i1>
    %12 = stablehlo.reduce(%11 init: %c_3) applies stablehlo.and across dimensions = [3] : (tensor<4x19x1x1xi1>, tensor<i1>) -> tensor<4x19x1xi1>
    %13 = "stablehlo.gather"(%arg0, %5) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [2], operand_batching_dims = [0, 1], start_indices_batching_dims = [0, 1], start_index_map = [2], index_vector_dim = 3>, indices_are_sorted = false, slice_sizes = array<i64: 1, 1, 1>}> : (tensor<4x19x11xf32>, tensor<4x19x1x1xi32>) -> tensor<4x19x1xf32>
    %cst = stablehlo.constant dense<0x7FC00000> : tensor<f32>
    %14 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x19x1xf32>
    %15 = stablehlo.select %12, %13, %14 : tensor<4x19x1xi1>, tensor<4x19x1xf32>
    return %15, %5 : tensor<4x19x1xf32>, tensor<4x19x1x1xi32>
  }
  func.func private @take_along_axis_1(%arg0: tensor<4x19x1x1xi32>, %arg1: tensor<4x19x1xf32>) -> tensor<4x19x11xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x19x11xf32>
    %1 = "stablehlo.scatter"(%0, %arg0, %arg1) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [2], input_batching_dims = [0, 1], scatter_indices_batching_dims = [0, 1], scatter_dims_to_operand_dims = [2], index_vector_dim = 3>, unique_indices = false}> ({
    ^bb0(%arg2: tensor<f32>, %arg3: tensor<f32>):
      %2 = stablehlo.add %arg2, %arg3 : tensor<f32>
      stablehlo.return %2 : tensor<f32>
    }) : (tensor<4x19x11xf32>, tensor<4x19x1x1xi32>, tensor<4x19x1xf32>) -> tensor<4x19x11xf32>
    return %1 : tensor<4x19x11xf32>
  }
  func.func private @log_softmax_2(%arg0: tensor<4x19x11xf32>, %arg1: tensor<4x19x1xf32>, %arg2: tensor<4x19x11xf32>) -> tensor<4x19x11xf32> {
    %0 = stablehlo.negate %arg2 : tensor<4x19x11xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %1 = stablehlo.reduce(%0 init: %cst) applies stablehlo.add across dimensions = [2] : (tensor<4x19x11xf32>, tensor<f32>) -> tensor<4x19xf32>
    %2 = stablehlo.reshape %1 : (tensor<4x19xf32>) -> tensor<4x19x1xf32>
    %3 = stablehlo.divide %2, %arg1 : tensor<4x19x1xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %4 = stablehlo.reduce(%3 init: %cst_0) applies stablehlo.add across dimensions = [2] : (tensor<4x19x1xf32>, tensor<f32>) -> tensor<4x19xf32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0, 1] : (tensor<4x19xf32>) -> tensor<4x19x11xf32>
    %6 = stablehlo.multiply %5, %arg0 : tensor<4x19x11xf32>
    %7 = stablehlo.add %arg2, %6 : tensor<4x19x11xf32>
    return %7 : tensor<4x19x11xf32>
  }
  func.func private @_where_3(%arg0: tensor<1x4x2x20x20xi1>, %arg1: tensor<1x4x2x20x20xf32>) -> tensor<4x2x20x1x20xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<1x4x2x20x20xf32>
    %1 = stablehlo.select %arg0, %arg1, %0 : tensor<1x4x2x20x20xi1>, tensor<1x4x2x20x20xf32>
    %2 = stablehlo.transpose %1, dims = [1, 2, 3, 0, 4] : (tensor<1x4x2x20x20xf32>) -> tensor<4x2x20x1x20xf32>
    return %2 : tensor<4x2x20x1x20xf32>
  }
  func.func private @_var_4(%arg0: tensor<4x20x16xf32>, %arg1: tensor<f32>, %arg2: tensor<i1>, %arg3: tensor<4x20x1xf32>) -> tensor<4x20x16xf32> {
    %0 = call @_where_5(%arg2, %arg3) : (tensor<i1>, tensor<4x20x1xf32>) -> tensor<4x20x1xf32>
    %1 = stablehlo.broadcast_in_dim %arg1, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %2 = stablehlo.divide %0, %1 : tensor<4x20x1xf32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %3 = stablehlo.reduce(%2 init: %cst) applies stablehlo.add across dimensions = [2] : (tensor<4x20x1xf32>, tensor<f32>) -> tensor<4x20xf32>
    %4 = stablehlo.broadcast_in_dim %3, dims = [0, 1] : (tensor<4x20xf32>) -> tensor<4x20x16xf32>
    %5 = stablehlo.multiply %4, %arg0 : tensor<4x20x16xf32>
    %6 = stablehlo.negate %5 : tensor<4x20x16xf32>
    %cst_0 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %7 = stablehlo.reduce(%6 init: %cst_0) applies stablehlo.add across dimensions = [2] : (tensor<4x20x16xf32>, tensor<f32>) -> tensor<4x20xf32>
    %8 = stablehlo.reshape %7 : (tensor<4x20xf32>) -> tensor<4x20x1xf32>
    %cst_1 = stablehlo.constant dense<1.600000e+01> : tensor<f32>
    %9 = stablehlo.broadcast_in_dim %cst_1, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %10 = stablehlo.divide %8, %9 : tensor<4x20x1xf32>
    %cst_2 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %11 = stablehlo.reduce(%10 init: %cst_2) applies stablehlo.add across dimensions = [2] : (tensor<4x20x1xf32>, tensor<f32>) -> tensor<4x20xf32>
    %12 = stablehlo.broadcast_in_dim %11, dims = [0, 1] : (tensor<4x20xf32>) -> tensor<4x20x16xf32>
    %13 = stablehlo.add %5, %12 : tensor<4x20x16xf32>
    return %13 : tensor<4x20x16xf32>
  }
  func.func private @_where_5(%arg0: tensor<i1>, %arg1: tensor<4x20x1xf32>) -> tensor<4x20x1xf32> {
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %0 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<4x20x1xf32>
    %1 = stablehlo.select %arg0, %arg1, %0 : tensor<i1>, tensor<4x20x1xf32>
    return %1 : tensor<4x20x1xf32>
  }
}
