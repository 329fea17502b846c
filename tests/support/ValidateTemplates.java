import com.pixelmed.validate.DicomSRValidator;

/** Checks every file with one validator, since building one takes far longer than using it. */
public class ValidateTemplates {
    public static void main(String[] paths) throws Exception {
        DicomSRValidator validator = new DicomSRValidator();
        for (String path : paths) {
            System.out.print(validator.validate(path) + "\f");
        }
    }
}
