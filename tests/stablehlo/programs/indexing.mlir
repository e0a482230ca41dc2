module @jit_indexing attributes {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 1 : i32} {
  func.func public @main(%arg0: tensor<5x6xf32>, %arg1: tensor<9xi32>, %arg2: tensor<9x6xf32>) -> (tensor<5x6xf32> {jax.result_info = "result[0][0]"}, tensor<5x6xf32> {jax.result_info = "result[0][1]"}, tensor<5x6xf32> {jax.result_info = "result[0][2]"}, tensor<5x6xf32> {jax.result_info = "result[0][3]"}, tensor<2x3xf32> {jax.result_info = "result[1][0]"}, tensor<5x6xf32> {jax.result_info = "result[1][1]"}, tensor<12x17xf32> {jax.result_info = "result[2]"}, tensor<9x6xf32> {jax.result_info = "result[3]"}, tensor<9xf32> {jax.result_info = "result[4]"}, tensor<5x3xf32> {jax.result_info = "result[5]"}, tensor<5x6xf32> {jax.result_info = "result[6]"}) {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %0 = stablehlo.broadcast_in_dim %c, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %1 = stablehlo.compare LT, %arg1, %0, SIGNED : (tensor<9xi32>, tensor<9xi32>) -> tensor<9xi1>
    %c_0 = stablehlo.constant dense<5> : tensor<i32>
    %2 = stablehlo.broadcast_in_dim %c_0, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %3 = stablehlo.add %arg1, %2 : tensor<9xi32>
    %4 = stablehlo.select %1, %3, %arg1 : tensor<9xi1>, tensor<9xi32>
    %5 = stablehlo.broadcast_in_dim %4, dims = [0] : (tensor<9xi32>) -> tensor<9x1xi32>
    %6 = "stablehlo.scatter"(%arg0, %5, %arg2) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = false}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %95 = stablehlo.add %arg3, %arg4 : tensor<f32>
      stablehlo.return %95 : tensor<f32>
    }) : (tensor<5x6xf32>, tensor<9x1xi32>, tensor<9x6xf32>) -> tensor<5x6xf32>
    %c_1 = stablehlo.constant dense<0> : tensor<i32>
    %7 = stablehlo.broadcast_in_dim %c_1, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %8 = stablehlo.compare LT, %arg1, %7, SIGNED : (tensor<9xi32>, tensor<9xi32>) -> tensor<9xi1>
    %c_2 = stablehlo.constant dense<5> : tensor<i32>
    %9 = stablehlo.broadcast_in_dim %c_2, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %10 = stablehlo.add %arg1, %9 : tensor<9xi32>
    %11 = stablehlo.select %8, %10, %arg1 : tensor<9xi1>, tensor<9xi32>
    %12 = stablehlo.broadcast_in_dim %11, dims = [0] : (tensor<9xi32>) -> tensor<9x1xi32>
    %13 = "stablehlo.scatter"(%arg0, %12, %arg2) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = false}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      stablehlo.return %arg4 : tensor<f32>
    }) : (tensor<5x6xf32>, tensor<9x1xi32>, tensor<9x6xf32>) -> tensor<5x6xf32>
    %c_3 = stablehlo.constant dense<0> : tensor<i32>
    %14 = stablehlo.broadcast_in_dim %c_3, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %15 = stablehlo.compare LT, %arg1, %14, SIGNED : (tensor<9xi32>, tensor<9xi32>) -> tensor<9xi1>
    %c_4 = stablehlo.constant dense<5> : tensor<i32>
    %16 = stablehlo.broadcast_in_dim %c_4, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %17 = stablehlo.add %arg1, %16 : tensor<9xi32>
    %18 = stablehlo.select %15, %17, %arg1 : tensor<9xi1>, tensor<9xi32>
    %19 = stablehlo.broadcast_in_dim %18, dims = [0] : (tensor<9xi32>) -> tensor<9x1xi32>
    %cst = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %20 = stablehlo.broadcast_in_dim %cst, dims = [] : (tensor<f32>) -> tensor<9x6xf32>
    %21 = "stablehlo.scatter"(%arg0, %19, %20) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>, unique_indices = false}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %95 = stablehlo.sine %arg3 : tensor<f32>
      stablehlo.return %95 : tensor<f32>
    }) : (tensor<5x6xf32>, tensor<9x1xi32>, tensor<9x6xf32>) -> tensor<5x6xf32>
    %22 = stablehlo.slice %arg1 [0:1] : (tensor<9xi32>) -> tensor<1xi32>
    %23 = stablehlo.reshape %22 : (tensor<1xi32>) -> tensor<i32>
    %24 = stablehlo.slice %arg2 [0:1, 0:6] : (tensor<9x6xf32>) -> tensor<1x6xf32>
    %25 = stablehlo.reshape %24 : (tensor<1x6xf32>) -> tensor<6xf32>
    %c_5 = stablehlo.constant dense<0> : tensor<i32>
    %26 = stablehlo.compare LT, %23, %c_5, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_6 = stablehlo.constant dense<5> : tensor<i32>
    %27 = stablehlo.add %23, %c_6 : tensor<i32>
    %28 = stablehlo.select %26, %27, %23 : tensor<i1>, tensor<i32>
    %29 = stablehlo.broadcast_in_dim %28, dims = [] : (tensor<i32>) -> tensor<1xi32>
    %30 = "stablehlo.scatter"(%arg0, %29, %25) <{indices_are_sorted = true, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]>, unique_indices = true}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      stablehlo.return %arg4 : tensor<f32>
    }) : (tensor<5x6xf32>, tensor<1xi32>, tensor<6xf32>) -> tensor<5x6xf32>
    %31 = stablehlo.slice %arg1 [0:2] : (tensor<9xi32>) -> tensor<2xi32>
    %32 = stablehlo.slice %31 [0:1] : (tensor<2xi32>) -> tensor<1xi32>
    %33 = stablehlo.reshape %32 : (tensor<1xi32>) -> tensor<i32>
    %34 = stablehlo.slice %31 [1:2] : (tensor<2xi32>) -> tensor<1xi32>
    %35 = stablehlo.reshape %34 : (tensor<1xi32>) -> tensor<i32>
    %c_7 = stablehlo.constant dense<0> : tensor<i32>
    %36 = stablehlo.compare LT, %33, %c_7, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_8 = stablehlo.constant dense<5> : tensor<i32>
    %37 = stablehlo.add %33, %c_8 : tensor<i32>
    %38 = stablehlo.select %36, %37, %33 : tensor<i1>, tensor<i32>
    %c_9 = stablehlo.constant dense<0> : tensor<i32>
    %39 = stablehlo.compare LT, %35, %c_9, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_10 = stablehlo.constant dense<6> : tensor<i32>
    %40 = stablehlo.add %35, %c_10 : tensor<i32>
    %41 = stablehlo.select %39, %40, %35 : tensor<i1>, tensor<i32>
    %42 = stablehlo.dynamic_slice %arg0, %38, %41, sizes = [2, 3] : (tensor<5x6xf32>, tensor<i32>, tensor<i32>) -> tensor<2x3xf32>
    %43 = stablehlo.slice %arg2 [0:2, 0:3] : (tensor<9x6xf32>) -> tensor<2x3xf32>
    %44 = stablehlo.slice %arg1 [2:4] : (tensor<9xi32>) -> tensor<2xi32>
    %45 = stablehlo.slice %44 [0:1] : (tensor<2xi32>) -> tensor<1xi32>
    %46 = stablehlo.reshape %45 : (tensor<1xi32>) -> tensor<i32>
    %47 = stablehlo.slice %44 [1:2] : (tensor<2xi32>) -> tensor<1xi32>
    %48 = stablehlo.reshape %47 : (tensor<1xi32>) -> tensor<i32>
    %c_11 = stablehlo.constant dense<0> : tensor<i32>
    %49 = stablehlo.compare LT, %46, %c_11, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_12 = stablehlo.constant dense<5> : tensor<i32>
    %50 = stablehlo.add %46, %c_12 : tensor<i32>
    %51 = stablehlo.select %49, %50, %46 : tensor<i1>, tensor<i32>
    %c_13 = stablehlo.constant dense<0> : tensor<i32>
    %52 = stablehlo.compare LT, %48, %c_13, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    %c_14 = stablehlo.constant dense<6> : tensor<i32>
    %53 = stablehlo.add %48, %c_14 : tensor<i32>
    %54 = stablehlo.select %52, %53, %48 : tensor<i1>, tensor<i32>
    %55 = stablehlo.dynamic_update_slice %arg0, %43, %51, %54 : (tensor<5x6xf32>, tensor<2x3xf32>, tensor<i32>, tensor<i32>) -> tensor<5x6xf32>
    %56 = stablehlo.slice %arg2 [0:1, 0:1] : (tensor<9x6xf32>) -> tensor<1x1xf32>
    %57 = stablehlo.reshape %56 : (tensor<1x1xf32>) -> tensor<f32>
    %58 = stablehlo.pad %arg0, %57, low = [1, -1], high = [2, 2], interior = [1, 2] : (tensor<5x6xf32>, tensor<f32>) -> tensor<12x17xf32>
    %c_15 = stablehlo.constant dense<0> : tensor<i32>
    %59 = stablehlo.broadcast_in_dim %c_15, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %60 = stablehlo.compare LT, %arg1, %59, SIGNED : (tensor<9xi32>, tensor<9xi32>) -> tensor<9xi1>
    %c_16 = stablehlo.constant dense<5> : tensor<i32>
    %61 = stablehlo.broadcast_in_dim %c_16, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %62 = stablehlo.add %arg1, %61 : tensor<9xi32>
    %63 = stablehlo.select %60, %62, %arg1 : tensor<9xi1>, tensor<9xi32>
    %64 = stablehlo.broadcast_in_dim %63, dims = [0] : (tensor<9xi32>) -> tensor<9x1xi32>
    %65 = "stablehlo.gather"(%arg0, %64) <{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], start_index_map = [0], index_vector_dim = 1>, indices_are_sorted = false, slice_sizes = array<i64: 1, 6>}> : (tensor<5x6xf32>, tensor<9x1xi32>) -> tensor<9x6xf32>
    %c_17 = stablehlo.constant dense<0> : tensor<i32>
    %66 = stablehlo.broadcast_in_dim %c_17, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %67 = stablehlo.compare LT, %arg1, %66, SIGNED : (tensor<9xi32>, tensor<9xi32>) -> tensor<9xi1>
    %c_18 = stablehlo.constant dense<5> : tensor<i32>
    %68 = stablehlo.broadcast_in_dim %c_18, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %69 = stablehlo.add %arg1, %68 : tensor<9xi32>
    %70 = stablehlo.select %67, %69, %arg1 : tensor<9xi1>, tensor<9xi32>
    %c_19 = stablehlo.constant dense<0> : tensor<i32>
    %71 = stablehlo.broadcast_in_dim %c_19, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %72 = stablehlo.compare LT, %arg1, %71, SIGNED : (tensor<9xi32>, tensor<9xi32>) -> tensor<9xi1>
    %c_20 = stablehlo.constant dense<6> : tensor<i32>
    %73 = stablehlo.broadcast_in_dim %c_20, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %74 = stablehlo.add %arg1, %73 : tensor<9xi32>
    %75 = stablehlo.select %72, %74, %arg1 : tensor<9xi1>, tensor<9xi32>
    %76 = stablehlo.broadcast_in_dim %70, dims = [0] : (tensor<9xi32>) -> tensor<9x1xi32>
    %77 = stablehlo.broadcast_in_dim %75, dims = [0] : (tensor<9xi32>) -> tensor<9x1xi32>
    %78 = stablehlo.concatenate %76, %77, dim = 1 : (tensor<9x1xi32>, tensor<9x1xi32>) -> tensor<9x2xi32>
    %79 = "stablehlo.gather"(%arg0, %78) <{dimension_numbers = #stablehlo.gather<collapsed_slice_dims = [0, 1], start_index_map = [0, 1], index_vector_dim = 1>, indices_are_sorted = false, slice_sizes = array<i64: 1, 1>}> : (tensor<5x6xf32>, tensor<9x2xi32>) -> tensor<9xf32>
    %80 = stablehlo.slice %arg0 [0:5, 1:6:2] : (tensor<5x6xf32>) -> tensor<5x3xf32>
    %81 = stablehlo.reverse %80, dims = [0] : tensor<5x3xf32>
    %c_21 = stablehlo.constant dense<0> : tensor<i32>
    %82 = stablehlo.broadcast_in_dim %c_21, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %83 = stablehlo.compare LT, %arg1, %82, SIGNED : (tensor<9xi32>, tensor<9xi32>) -> tensor<9xi1>
    %c_22 = stablehlo.constant dense<6> : tensor<i32>
    %84 = stablehlo.broadcast_in_dim %c_22, dims = [] : (tensor<i32>) -> tensor<9xi32>
    %85 = stablehlo.add %arg1, %84 : tensor<9xi32>
    %86 = stablehlo.select %83, %85, %arg1 : tensor<9xi1>, tensor<9xi32>
    %87 = stablehlo.broadcast_in_dim %86, dims = [0] : (tensor<9xi32>) -> tensor<9x1xi32>
    %88 = "stablehlo.gather"(%arg0, %87) <{dimension_numbers = #stablehlo.gather<offset_dims = [0], collapsed_slice_dims = [1], start_index_map = [1], index_vector_dim = 1>, indices_are_sorted = false, slice_sizes = array<i64: 5, 1>}> : (tensor<5x6xf32>, tensor<9x1xi32>) -> tensor<5x9xf32>
    %cst_23 = stablehlo.constant dense<2.000000e+00> : tensor<f32>
    %89 = stablehlo.broadcast_in_dim %cst_23, dims = [] : (tensor<f32>) -> tensor<5x9xf32>
    %90 = stablehlo.multiply %89, %88 : tensor<5x9xf32>
    %cst_24 = stablehlo.constant dense<1.000000e+00> : tensor<f32>
    %91 = stablehlo.broadcast_in_dim %cst_24, dims = [] : (tensor<f32>) -> tensor<5x9xf32>
    %92 = stablehlo.multiply %91, %90 : tensor<5x9xf32>
    %cst_25 = stablehlo.constant dense<0.000000e+00> : tensor<f32>
    %93 = stablehlo.broadcast_in_dim %cst_25, dims = [] : (tensor<f32>) -> tensor<5x6xf32>
    %94 = "stablehlo.scatter"(%93, %87, %92) <{indices_are_sorted = false, scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [0], inserted_window_dims = [1], scatter_dims_to_operand_dims = [1], index_vector_dim = 1>, unique_indices = false}> ({
    ^bb0(%arg3: tensor<f32>, %arg4: tensor<f32>):
      %95 = stablehlo.add %arg3, %arg4 : tensor<f32>
      stablehlo.return %95 : tensor<f32>
    }) : (tensor<5x6xf32>, tensor<9x1xi32>, tensor<5x9xf32>) -> tensor<5x6xf32>
    return %6, %13, %21, %30, %42, %55, %58, %65, %79, %81, %94 : tensor<5x6xf32>, tensor<5x6xf32>, tensor<5x6xf32>, tensor<5x6xf32>, tensor<2x3xf32>, tensor<5x6xf32>, tensor<12x17xf32>, tensor<9x6xf32>, tensor<9xf32>, tensor<5x3xf32>, tensor<5x6xf32>
  }
}
