; ModuleID = 'version6.c'
; In the syntax of LLVM 6: typed pointers, blocks and parameters without names, `byval` without a type.
source_filename = "version6.c"
target datalayout = "e-m:e-i64:64-f80:128-n8:16:32:64-S128"
target triple = "x86_64-pc-linux-gnu"

%struct.node = type { %struct.node*, i32 (%struct.node*)*, [3 x i64] }
%"struct.odd name" = type <{ i8, i32 }>

@.str = private unnamed_addr constant [10 x i8] c"%d %d %d\0A\00", align 1
@last = internal global %struct.node { %struct.node* @last, i32 (%struct.node*)* @first, [3 x i64] [i64 40, i64 0, i64 sub (i64 ptrtoint (i64* getelementptr (%struct.node, %struct.node* @last, i32 0, i32 2, i32 1) to i64), i64 ptrtoint (%struct.node* @last to i64))] }, align 8
@packed = common global %"struct.odd name" zeroinitializer, align 1
@other = alias i8, bitcast (%"struct.odd name"* @packed to i8*)

define internal i32 @first(%struct.node*) #0 {
  %2 = getelementptr inbounds %struct.node, %struct.node* %0, i32 0, i32 2, i64 0
  %3 = load i64, i64* %2, align 8, !tbaa !1
  %4 = trunc i64 %3 to i32
  ret i32 %4
}

define i32 @spoil(%struct.node* byval align 8, i32) #0 {
  %3 = bitcast %struct.node* %0 to i8*
  %4 = getelementptr %struct.node, %struct.node* %0, i32 0, i32 2, i64 2
  %5 = load i64, i64* %4
  call void @llvm.memset.p0i8.i64(i8* %3, i8 0, i64 40, i32 8, i1 false)
  switch i32 %1, label %7 [
    i32 1, label %6
  ]

; <label>:6:                                      ; preds = %2
  br label %7

; <label>:7:                                      ; preds = %6, %2
  %8 = phi i64 [ %5, %6 ], [ 0, %2 ]
  %9 = trunc i64 %8 to i32
  ret i32 %9
}

define i32 @main() #0 {
  %1 = call i32 @spoil(%struct.node* byval align 8 @last, i32 1)
  %2 = load i32 (%struct.node*)*, i32 (%struct.node*)** getelementptr inbounds (%struct.node, %struct.node* @last, i32 0, i32 1), align 8
  %3 = call i32 %2(%struct.node* @last)
  store i8 9, i8* @other
  %4 = load i8, i8* getelementptr inbounds (%"struct.odd name", %"struct.odd name"* @packed, i32 0, i32 0)
  %5 = sext i8 %4 to i32
  %6 = call i32 (i8*, ...) @printf(i8* getelementptr inbounds ([10 x i8], [10 x i8]* @.str, i32 0, i32 0), i32 %1, i32 %3, i32 %5)
  ret i32 select (i1 icmp eq (i32 1, i32 2), i32 1, i32 0)
}

declare void @llvm.memset.p0i8.i64(i8* nocapture writeonly, i8, i64, i32, i1) #0
declare i32 @printf(i8*, ...) #0

attributes #0 = { noinline nounwind "frame-pointer"="all" }

!llvm.ident = !{!0}
!0 = !{!"clang version 6.0.1"}
!1 = !{!0, !0, i64 0}
